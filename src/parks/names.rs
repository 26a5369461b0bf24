//! The texts that parks share, each kept once, within a bound.

use crate::runtime::prelude::*;

/// The number of a text in its column.
pub type Symbol = u32;

/// The park has no such text.
pub const NONE: Symbol = 0;
/// The column was full, or the text too long. Only the record can tell what it is.
pub const OTHER: Symbol = 1;

const MOST_NAMES: usize = 100_000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST: usize = 2048;

/// The indexed texts of a park.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextColumn {
    /// The outline of its error, which filters read. Its group goes by its shape.
    Outline,
    Step,
    Tenant,
    Event,
    Destination,
    Target,
    Recipients,
}

pub const COLUMNS: usize = 7;

#[derive(Debug)]
pub struct TextPool {
    texts: Vec<Arc<str>>,
    symbols: HashMap<Arc<str>, Symbol, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Default for TextPool {
    fn default() -> Self {
        Self { texts: vec!["(none)".into(), "(others)".into()], symbols: HashMap::default(), bytes: 0 }
    }
}

impl TextPool {
    pub fn intern(&mut self, text: Option<&str>) -> Symbol {
        let Some(text) = text else { return NONE };
        if let Some(symbol) = self.symbols.get(text) {
            return *symbol;
        }
        if self.symbols.len() >= MOST_NAMES || self.bytes + text.len() > MOST_BYTES || text.len() > LONGEST {
            return OTHER;
        }
        let (symbol, text) = (self.texts.len() as Symbol, Arc::<str>::from(text));
        self.bytes += text.len();
        self.texts.push(text.clone());
        self.symbols.insert(text, symbol);
        symbol
    }

    pub fn label(&self, symbol: Symbol) -> &Arc<str> {
        &self.texts[symbol as usize]
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }
}
