//! Seeded bodies for tests, with repeated and escaped keys, JSON in strings, and damage.

use fastrand::Rng;
use itertools::Itertools;

const KEYS: &[&str] = &[
    "team_id",
    "team_id",
    r"team\u005fid",
    r"\u0074eam_id",
    r"team\\u005fid",
    r#"\"team_id"#,
    "team_id ",
    "Team_id",
    "event",
    r"ev\u0065nt",
    "properties",
    "",
];
const SCALARS: &[&str] = &[
    "42",
    "7",
    "42.0",
    "4.2e1",
    "420E-1",
    "0",
    "-0",
    "-42",
    "1.5",
    "2147483647",
    "2147483648",
    "true",
    "false",
    "null",
    r#""$account_tag_added""#,
    r#""\u0024account_tag_removed""#,
];
const PIECES: &[&str] = &[
    r#"\"team_id\":9,"#,
    r#"\""#,
    r"\\",
    r"\\\\\\",
    r"\n",
    r"\/",
    r"\u00e9",
    r"\ud83d\ude00",
    "é",
    "42",
    "{",
    "}",
    "x",
    "some text that fills a block",
];

/// Half of all bodies are written as most programs write them: without `\u`, or space before a colon.
struct BodyMaker<'a> {
    rng: &'a mut Rng,
    is_usual: bool,
}

impl BodyMaker<'_> {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        let choice = choices[self.rng.usize(..choices.len())];
        if self.is_usual && (choice.contains(r"\u") || choice.contains('\r')) { choices[0] } else { choice }
    }

    fn spaced(&mut self, text: &str) -> String {
        let spaces = ["", "", "", " ", "\r\n\t"];
        format!("{}{text}{}", self.pick(&spaces), self.pick(&spaces))
    }

    fn value(&mut self, depth: u8) -> String {
        let text = match self.rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0..=2 => self.pick(SCALARS).to_owned(),
            3 => format!("\"{}\"", (0..self.rng.u8(..40)).map(|_| self.pick(PIECES)).collect::<String>()),
            4 => format!("[{}]", (0..self.rng.u8(..3)).map(|_| self.value(depth - 1)).join(",")),
            5 => self.object(depth - 1),
            _ => {
                let inner = self.object(depth - 1);
                quoted(&self.perhaps_damaged(inner))
            }
        };
        self.spaced(&text)
    }

    fn object(&mut self, depth: u8) -> String {
        let mut members = (0..self.rng.u8(..6)).map(|_| {
            let key = format!("\"{}\"", self.pick(KEYS));
            format!("{}:{}", if self.is_usual { key } else { self.spaced(&key) }, self.value(depth))
        });
        format!("{{{}}}", members.join(","))
    }

    fn perhaps_damaged(&mut self, json: String) -> Vec<u8> {
        let mut body = json.into_bytes();
        let at = self.rng.usize(..body.len());
        let byte = *self.rng.choice(b"\"\\{}[],:0-.eu x\n\x00\x1f\x7f\xff").unwrap();
        match self.rng.u8(..10) {
            0 => body.truncate(at),
            1 => drop(body.remove(at)),
            2 => body.insert(at, byte),
            3 => body[at] = byte,
            4 => body.push(byte),
            _ => {}
        }
        body
    }
}

/// As a JSON string.
pub fn quoted(json: &[u8]) -> String {
    serde_json::to_string(&String::from_utf8_lossy(json)).unwrap()
}

/// Nearly always an object. Half of them are damaged in one place.
pub fn any_body(rng: &mut Rng) -> Vec<u8> {
    let (mut maker, depth) = (BodyMaker { is_usual: rng.bool(), rng: &mut rng.fork() }, rng.u8(..3));
    let json = if rng.u8(..20) == 0 { maker.value(depth) } else { maker.object(depth) };
    maker.perhaps_damaged(json)
}
