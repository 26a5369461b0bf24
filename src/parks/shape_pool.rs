//! The shapes of one pipeline's errors, each kept once, within a bound.

use foldhash::fast::FixedState;

use super::names::{OTHER, Symbol};
use super::shape::{FREQUENT, ParkReason, Shape, is_name_of_template, learn};
use crate::filter::ReasonShape;
use crate::runtime::prelude::*;

/// With this many shapes, and each time that they double, the pool looks for causes that are flooding it.
const FIRST_LOOK: usize = 2048;
/// A cause with this many shapes is a flood. Its further parks share its template, and take no more room.
const FLOOD: usize = 200;
/// Past this many bytes, a new shape is kept only as its outline. Past twice as many, it is not kept.
const MOST_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct PooledShape {
    pub shape: Arc<Shape>,
    /// False if it stands for parks whose own shapes were not kept.
    pub is_exact: bool,
    /// That of its first park.
    pub outline: Symbol,
}

impl ReasonShape for PooledShape {
    fn text(&self) -> Option<&str> {
        self.is_exact.then(|| self.shape.text())
    }

    fn is_named(&self, name: &str) -> Option<bool> {
        let is_named = self.shape.is_named(name);
        (is_named || self.is_exact || !is_name_of_template(name)).then_some(is_named)
    }
}

#[derive(Debug)]
pub struct ShapePool {
    shapes: Vec<PooledShape>,
    /// By each shape's hash, and whether it is exact.
    symbols: HashMap<(u128, bool), Symbol, FixedState>,
    bytes: usize,
    /// The frame, the hash and the template of each flood.
    floods: Vec<(u64, u128, Arc<Shape>)>,
    /// How many parks have been added to the index.
    pub parks: u64,
}

impl Default for ShapePool {
    fn default() -> Self {
        let stand_in = |text| PooledShape { shape: Shape::fixed(text).into(), is_exact: false, outline: OTHER };
        let shapes = vec![stand_in("(none)"), stand_in("(others)")];
        Self { shapes, symbols: HashMap::default(), bytes: 0, floods: Vec::new(), parks: 0 }
    }
}

impl ShapePool {
    pub fn intern(&mut self, reason: &ParkReason, outline: Symbol) -> Symbol {
        if let Some(symbol) = self.symbols.get(&(reason.shape_hash, true)) {
            return *symbol;
        }
        let own = reason.shape.frame();
        let flood = self.floods.iter().find(|(frame, _, template)| *frame == own && reason.shape.fits(template.text()));
        let (hash, shape, is_exact) = match flood {
            Some((_, hash, template)) => (*hash, template.clone(), false),
            None if self.bytes < MOST_BYTES || reason.shape.is_fixed() => {
                (reason.shape_hash, reason.shape.clone(), true)
            }
            None => {
                let shape = Shape::fixed(&reason.outline);
                (shape.hash128(), Arc::new(shape), false)
            }
        };
        if let Some(symbol) = self.symbols.get(&(hash, is_exact)) {
            return *symbol;
        }
        if self.bytes >= 2 * MOST_BYTES {
            return OTHER;
        }
        let symbol = self.shapes.len() as Symbol;
        self.bytes += shape.size() + size_of::<PooledShape>() + size_of::<(u128, Symbol)>();
        self.symbols.insert((hash, is_exact), symbol);
        // A copy has none of the spare room that the shape was written in.
        self.shapes.push(PooledShape { shape: Arc::new(Shape::clone(&shape)), is_exact, outline });
        if self.shapes.len() >= FIRST_LOOK && self.shapes.len().is_power_of_two() && self.bytes < MOST_BYTES {
            self.find_floods();
        }
        symbol
    }

    fn find_floods(&mut self) {
        let causes = learn(&Vec::from_iter(self.shapes.iter().map(|pooled| (&*pooled.shape, FREQUENT))));
        let floods = causes.into_iter().filter(|cause| cause.is_certain && cause.members.len() >= FLOOD);
        self.floods = floods.map(|it| (it.template.frame(), it.template.hash128(), Arc::new(it.template))).collect();
    }

    /// By their symbols.
    pub fn all(&self) -> &[PooledShape] {
        &self.shapes
    }
}
