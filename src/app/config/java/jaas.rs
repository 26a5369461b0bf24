//! The value of `sasl.jaas.config`: `some.LoginModule required name="value" name=value;`.

use regex::Regex;

use crate::runtime::Secret;
use crate::runtime::prelude::*;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const MODULE_FIRST: &str = "it should start with the name of a login module";
const BAD_OPTION: &str = r#"its options should be name="value", and a `;` should follow the last"#;

pub struct JaasEntry {
    /// The class's name without its package, such as `ScramLoginModule`.
    pub module: String,
    pub options: BTreeMap<String, Secret>,
}

#[derive(PartialEq)]
enum JaasToken {
    Word(String),
    Quoted(String),
    Equals,
    End,
}

impl JaasEntry {
    /// No error quotes the text, which holds a password.
    pub fn parse(text: &str) -> Result<Self> {
        use JaasToken::{End, Equals, Quoted, Word};
        let tokens = tokens(text)?;
        let [Word(class), rest @ ..] = &tokens[..] else { bail!(MODULE_FIRST) };
        ensure!(class.ends_with("LoginModule"), MODULE_FIRST);
        let mut rest = match rest {
            [Word(flag), rest @ ..] if FLAGS.contains(&flag.to_lowercase().as_str()) => rest,
            rest => rest,
        };
        let mut options = BTreeMap::new();
        while let [Word(name), Equals, Word(value) | Quoted(value), after @ ..] = rest {
            options.insert(name.clone(), Secret::new(value));
            rest = after;
        }
        ensure!(rest.iter().all(|token| *token == End), BAD_OPTION);
        Ok(Self { module: without_package(class).to_owned(), options })
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(Secret::expose)
    }
}

pub fn without_package(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

fn tokens(text: &str) -> Result<Vec<JaasToken>> {
    let pattern = Regex::new(
        r#"(?sx) \s+ | /\*.*?\*/ | (?<comment>//[^\n]*)
        | (?<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*') | (?<word>[^\s;="'/]+) | (?<sign>.)"#,
    )?;
    let (mut tokens, mut ends_in_a_comment) = (Vec::new(), false);
    for found in pattern.captures_iter(text) {
        let group = |name| found.name(name).map(|group| group.as_str());
        tokens.push(match (group("quoted"), group("word"), group("sign")) {
            (Some(quoted), ..) => JaasToken::Quoted(unescape(&quoted[1..quoted.len() - 1])?),
            (_, Some(word), _) => JaasToken::Word(word.to_owned()),
            (.., Some("=")) => JaasToken::Equals,
            (.., Some(";")) => JaasToken::End,
            (.., Some("/")) => bail!("a value with a slash needs quotes"),
            (.., Some(_)) => bail!("a quote is not closed"),
            _ => {
                ends_in_a_comment |= group("comment").is_some();
                continue;
            }
        });
        ends_in_a_comment = false;
    }
    // A missing `;` is forgiven, unless a comment may have swallowed it along with some options.
    let is_cut_short = ends_in_a_comment && tokens.last() != Some(&JaasToken::End);
    ensure!(!is_cut_short, "`//` starts a comment, which hides the rest of it; a value with a slash needs quotes");
    Ok(tokens)
}

/// As Java's `StreamTokenizer` does, which Kafka reads the entry with.
fn unescape(quoted: &str) -> Result<String> {
    let replace = |found: &regex::Captures| match &found[1] {
        "a" => "\x07".to_owned(),
        "b" => "\x08".to_owned(),
        "f" => "\x0c".to_owned(),
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "t" => "\t".to_owned(),
        "v" => "\x0b".to_owned(),
        other => u8::from_str_radix(other, 8).map_or_else(|_| other.to_owned(), |code| char::from(code).to_string()),
    };
    Ok(Regex::new(r"(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)")?.replace_all(quoted, replace).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_value_gives_what_java_reads() {
        for (options, password) in [
            (r#"username="me" password="a b;c=d//e/*f";"#, "a b;c=d//e/*f"),
            (r#"username = 'me' password = 'say "hi"' ;"#, r#"say "hi""#),
            (r#"username=me password="a\"b\\c\td\101\q";"#, "a\"b\\c\tdAq"),
            ("username=me password=bare-word_1;", "bare-word_1"),
            ("/* password=\"old\" */ username=\"me\" // password=\"older\"\n password=\"new\"; // done", "new"),
            (r#"username="me"password="tight""#, "tight"),
        ] {
            let entry = JaasEntry::parse(&format!("a.b.ScramLoginModule required {options}")).unwrap();
            assert_eq!(entry.module, "ScramLoginModule");
            assert_eq!((entry.option("username"), entry.option("password")), (Some("me"), Some(password)));
        }
    }

    #[test]
    fn a_broken_entry_is_refused_without_being_quoted() {
        for (text, fault) in [
            ("hunter2", "login module"),
            (r#"a.PlainLoginModule required password="hunter2;"#, "not closed"),
            (r#"a.PlainLoginModule required password="hun"ter2";"#, "not closed"),
            ("a.PlainLoginModule required password hunter2;", "name=\"value\""),
            ("a.PlainLoginModule required password=hunter2//x;", "needs quotes"),
            ("a.PlainLoginModule required password=hunter2/x;", "needs quotes"),
            ("a.PlainLoginModule required; b.PlainLoginModule required password=hunter2;", "name=\"value\""),
        ] {
            let error = JaasEntry::parse(text).err().unwrap().to_string();
            assert!(error.contains(fault) && !error.contains("hun"), "{text}: {error}");
        }
    }
}
