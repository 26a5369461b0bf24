//! Checks an edited body against its JSON Schema.

use boon::{Compiler, Draft, ErrorKind, InstanceToken, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use super::json_in::EncodingJob;
use super::json_out::{Fit, misfit};

const OWN_URL: &str = "registry://schemas/parkwatch-main.json";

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
        let compiled = compiler.compile(OWN_URL, &mut schemas).map_err(|error| error.to_string());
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

fn first_cause<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> &'e ValidationError<'s, 'v> {
    // Of several alternatives, the first is not the one that was meant.
    let is_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_));
    let depth = |error: &ValidationError| error.instance_location.tokens.len();
    let deepest = error.causes.iter().map(first_cause).rev().max_by_key(|cause| depth(cause));
    deepest.filter(|cause| !is_choice || depth(cause) > depth(error)).unwrap_or(error)
}
