//! Checks an edited body against its JSON Schema.

use bigdecimal::Zero;
use boon::{CompileError, Compiler, Draft, ErrorKind, InstanceToken, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use super::json_in::{EncodingJob, exact_number};
use super::json_out::{Fit, misfit};

const OWN_URL: &str = "registry://schemas/parkwatch-main.json";
const UNREADABLE_PATTERN: &str =
    "the schema has a pattern that parkwatch cannot run, such as one with a lookahead or a backreference";

#[derive(derive_more::Debug)]
#[debug("a JSON Schema")]
pub struct JsonSchema {
    /// Or why it could not be compiled, which does not stop its bodies from being read.
    compiled: Result<(Schemas, SchemaIndex), String>,
    /// With that of its references.
    text: String,
}

/// Each name with its text. Nothing else is loaded: no file, and no URL.
struct RegisteredReferences(Vec<(String, String)>);

impl UrlLoader for RegisteredReferences {
    fn load(&self, url: &str) -> Result<Value, Box<dyn std::error::Error>> {
        let is_named = |name: &str| url == name || url.ends_with(&format!("/{}", name.trim_start_matches(['.', '/'])));
        let found = self.0.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len());
        Ok(serde_json::from_str(&found.ok_or("it is not among the schema's references")?.1)?)
    }
}

impl JsonSchema {
    pub fn parse(text: &str, references: Vec<(String, String)>) -> Self {
        let all = references.iter().fold(text.to_owned(), |all, (_, text)| all + text);
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // As Confluent's registry has it.
        compiler.set_default_draft(Draft::V7);
        compiler.use_loader(Box::new(RegisteredReferences([references, vec![(OWN_URL.into(), text.into())]].concat())));
        let compiled = compiler.compile(OWN_URL, &mut schemas).map_err(|error| why_not_compiled(&error));
        Self { compiled: compiled.map(|index| (schemas, index)), text: all }
    }

    pub(super) fn check(&self, edited: &[u8], job: &EncodingJob) -> Fit {
        let unchecked = |why: &str| misfit(format_args!("it cannot be checked: {why}"));
        let (schemas, index) = match &self.compiled {
            Ok(compiled) => compiled,
            Err(why) => return unchecked(why),
        };
        let Ok(value) = serde_json::from_slice(edited) else {
            return unchecked("it is nested too deeply, or has a huge number or a string that is not Unicode");
        };
        let Err(error) = schemas.validate(&value, *index) else { return Ok(()) };
        if !is_real(&error) {
            return Ok(());
        }
        let error = first_cause(&error);
        // The library's own messages quote the value.
        let (why, key) = match &error.kind {
            ErrorKind::Required { want } => ("a required field is missing".into(), want.first().copied()),
            ErrorKind::AdditionalProperties { got } => {
                ("the schema has no such field".into(), got.first().map(|it| &**it))
            }
            kind => (format!("it fails the schema's `{}`", kind.keyword_path().map_or("false", |it| it.keyword)), None),
        };
        let path = error.instance_location.tokens.iter().filter_map(|token| match token {
            InstanceToken::Prop(key) => Some(&**key),
            InstanceToken::Item(_) => None,
        });
        let is_in_schema = |key: &str| self.text.contains(&Value::from(key).to_string());
        let shown = path.chain(key).map(|key| if is_in_schema(key) { key } else { job.shown(key.as_bytes()) });
        misfit(why).map_err(|misfit| shown.rev().fold(misfit, |misfit, key| misfit.within(key)))
    }
}

fn why_not_compiled(error: &CompileError) -> String {
    fn is_of_pattern(error: &ValidationError) -> bool {
        matches!(error.kind, ErrorKind::Format { want: "regex", .. }) || error.causes.iter().any(is_of_pattern)
    }
    match error {
        CompileError::ValidationError { src, .. } if is_of_pattern(src) => UNREADABLE_PATTERN.into(),
        CompileError::InvalidRegex { .. } => UNREADABLE_PATTERN.into(),
        _ => error.to_string(),
    }
}

/// The library tests `multipleOf` by dividing floats, so it finds that 19.99 is no multiple of 0.01.
fn is_real(error: &ValidationError) -> bool {
    let passed = || error.causes.iter().filter(|cause| !is_real(cause)).count();
    match &error.kind {
        ErrorKind::MultipleOf { got, want } => {
            let [got, want] = [&**got, *want].map(|number| exact_number(number.to_string().as_bytes()));
            got.zip(want).is_none_or(|(got, want)| want.is_zero() || !(got % want).is_zero())
        }
        ErrorKind::AnyOf | ErrorKind::Contains => passed() == 0,
        ErrorKind::OneOf(None) => passed() != 1,
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf => {
            error.causes.is_empty() || error.causes.iter().any(is_real)
        }
        _ => true,
    }
}

fn first_cause<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> &'e ValidationError<'s, 'v> {
    // Of several alternatives, the first is not the one that was meant.
    let is_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_));
    let depth = |error: &ValidationError| error.instance_location.tokens.len();
    let deepest =
        error.causes.iter().filter(|cause| is_real(cause)).map(first_cause).rev().max_by_key(|cause| depth(cause));
    deepest.filter(|cause| !is_choice || depth(cause) > depth(error)).unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(field: &str, value: &str) -> Option<String> {
        let schema = JsonSchema::parse(&format!(r#"{{"properties":{{"v":{field}}}}}"#), Vec::new());
        let (edited, history) = (format!(r#"{{"v":{value}}}"#).into_bytes(), Default::default());
        schema.check(&edited, &EncodingJob::new("", b"{}", &edited, &history)).err().map(|why| why.to_string())
    }

    #[test]
    fn a_multiple_is_judged_exactly() {
        let cents = r#"{"type":"number","multipleOf":0.01}"#;
        let choices = ["oneOf", "anyOf"].map(|word| format!(r#"{{"{word}":[{{"type":"null"}},{cents}]}}"#));
        for field in choices.iter().map(String::as_str).chain([cents]) {
            assert_eq!(refusal(field, "19.99"), None, "{field}");
            assert!(refusal(field, "19.991").is_some(), "{field}");
        }
        let capped = refusal(r#"{"multipleOf":0.01,"maximum":10}"#, "19.99");
        assert_eq!(capped.unwrap(), "it fails the schema's `maximum`, at .v");
    }

    #[test]
    fn a_pattern_that_cannot_be_run_is_named_as_the_cause() {
        let why = refusal(r#"{"pattern":"^(?!x)"}"#, "1").unwrap();
        assert!(why.contains("lookahead"), "{why}");
    }
}
