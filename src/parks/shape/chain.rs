//! Takes a chain of errors apart, drops its stack frames, and puts the root cause first.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::words::is_exception;

/// Of a longer chain, the innermost and the outermost errors are kept.
const MOST_LINKS: usize = 8;

/// What Java, Spring, .NET and Rust write between an error and its cause, or the qualified name of a wrapped class.
static BEFORE_A_CAUSE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = r"; caused by |\n *Caused by:\s+|; nested exception is:?\s+| ---> ";
    Regex::new(&format!(r"(?-u){words}|(?:: |:\n|; )((?:[a-z]\w*\.)+[A-Z][\w$]*(?:Exception|Error)(?:: |$))")).ok()
});

/// What Python writes between a cause and the error that came of it.
const AFTER_A_CAUSE: [&str; 2] = [
    "\nThe above exception was the direct cause of the following exception:",
    "\nDuring handling of the above exception, another exception occurred:",
];

/// How the messages of frameworks start, which say only that the consumer's code failed.
const FRAMEWORK_MESSAGES: [&str; 5] = [
    "Listener method ",
    "Listener failed",
    "Exiting WorkerSinkTask",
    "Tolerance exceeded in error handler",
    "Exception caught in process.",
];

/// One error of a chain.
#[derive(Debug, PartialEq)]
pub struct ChainLink<'a> {
    /// The exception's class without its package, or nothing.
    pub class: &'a str,
    pub message: Cow<'a, str>,
}

impl<'a> ChainLink<'a> {
    fn new(text: &'a str) -> Self {
        let text = text.trim();
        let (name, message) = text.split_at(text.find([':', ' ', '\n']).unwrap_or(text.len()));
        let is_name = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._$".contains(&b));
        if is_name && is_exception(name) && (message.is_empty() || message.starts_with(": ")) {
            let class = name.rsplit('.').next().unwrap_or(name);
            return Self { class, message: message.get(2..).unwrap_or_default().into() };
        }
        Self { class: "", message: text.into() }
    }

    /// Takes out the cause's message, where a wrapper repeats it.
    fn forget(&mut self, cause: &ChainLink) {
        let repeated = cause.message.trim_end_matches('.');
        let head = self.message.trim_end_matches('.').strip_suffix(repeated).filter(|_| !repeated.is_empty());
        if let Some(head) = head.filter(|head| !head.ends_with(char::is_alphanumeric)) {
            self.message = head.trim_end_matches([':', ';', ' ', '\n']).to_owned().into();
        } else if repeated.len() >= 20 && self.message.contains(repeated) {
            self.message = self.message.replacen(repeated, "…", 1).into();
        }
    }

    fn says_nothing(&self) -> bool {
        let is_framework = FRAMEWORK_MESSAGES.iter().any(|start| self.message.starts_with(start));
        // Spring adds the cause's message after a semicolon.
        self.message.is_empty() || (is_framework && !self.message.contains("; "))
    }
}

/// The text without the frames of Java's, .NET's, Node's, Python's, Ruby's and Go's stack traces.
pub fn without_frames(error: &str) -> Cow<'_, str> {
    if !error.contains('\n') {
        return error.into();
    }
    let (mut kept, mut in_traceback) = (Vec::new(), false);
    for line in error.lines().take_while(|line| !(line.starts_with("goroutine ") && line.ends_with("]:"))) {
        let (text, is_indented) = (line.trim(), line.starts_with([' ', '\t']));
        in_traceback = text.starts_with("Traceback (most recent call") || (in_traceback && is_indented);
        // A sentence can start with "at" too.
        let names_code = text.strip_prefix("at ").is_some_and(|it| it.contains(['(', ':']) || !it.contains(' '));
        let is_frame =
            is_indented && (names_code || ["... ", "--- End of", "File \""].iter().any(|it| text.starts_with(it)));
        let is_ruby_frame = !kept.is_empty() && text.contains(".rb:") && text.contains(":in ");
        if text.starts_with("at [Source: ") || !(in_traceback || is_frame || is_ruby_frame || text.is_empty()) {
            kept.push(text);
        }
    }
    kept.join("\n").into()
}

/// The root cause, and then each wrapper that has something of its own to say.
pub fn root_first(error: &str) -> Vec<ChainLink<'_>> {
    let mut links = outermost_first(error);
    if links.len() > MOST_LINKS {
        links.drain(MOST_LINKS / 2..links.len() - MOST_LINKS / 2);
    }
    let mut chain: Vec<ChainLink> = Vec::new();
    for mut link in links.into_iter().rev().map(ChainLink::new) {
        chain.iter().rev().chain(chain.iter()).for_each(|cause| link.forget(cause));
        if chain.is_empty() || !link.says_nothing() {
            chain.push(link);
        }
    }
    chain
}

fn outermost_first(error: &str) -> Vec<&str> {
    let mut links = vec![error];
    if error.contains('\n') {
        for words in AFTER_A_CAUSE {
            links = links.into_iter().flat_map(|link| link.split(words)).collect();
        }
        links.reverse();
    }
    let Some(pattern) = BEFORE_A_CAUSE.as_ref().filter(|pattern| links.len() == 1 && pattern.is_match(error)) else {
        return wrapped_by_go(error).filter(|_| links.len() == 1).unwrap_or(links);
    };
    let (mut links, mut start) = (Vec::new(), 0);
    while let Some(found) = pattern.captures_at(error, start) {
        let between = found.get_match();
        links.push(&error[start..between.start()]);
        start = found.get(1).map_or(between.end(), |class| class.start());
    }
    links.push(&error[start..]);
    links.retain(|link| !link.trim().is_empty());
    links
}

/// Go wraps an error by writing `doing this: ` before it. Two or more such phrases would push the cause off the screen.
fn wrapped_by_go(error: &str) -> Option<Vec<&str>> {
    let is_phrase = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_lowercase()) && text.split(": ").next().is_some_and(|it| it.contains(' '))
    };
    if !is_phrase(error) || error.contains(['\n', '{', '[']) {
        return None;
    }
    let (wrappers, cause) = error.rsplit_once(": ")?;
    let is_outside_quotes = ['"', '`'].iter().all(|quote| wrappers.matches(*quote).count() % 2 == 0);
    let is_outside_brackets = wrappers.matches('(').count() == wrappers.matches(')').count();
    (wrappers.contains(": ") && is_phrase(cause) && is_outside_quotes && is_outside_brackets)
        .then(|| vec![wrappers, cause])
}
