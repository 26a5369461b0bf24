//! Gets a token from a command. All that it prints, on either stream, counts as secret.

use serde_json::Value;

use super::state::{Extensions, IssuedToken, check_extensions};
use crate::http::{BearerToken, StatedExpiry};
use crate::runtime::prelude::*;
use crate::runtime::secret_command;

/// A cloud's own command line takes a few seconds on a busy machine.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn token_from_command(program: &str, arguments: &[String]) -> Result<IssuedToken> {
    let fault = |what: String| anyhow!("the token command `{program}` {what}; run it yourself to see what it says");
    let printed = secret_command::run(program, arguments, COMMAND_TIMEOUT).await.map_err(fault)?;
    read_output(printed.expose()).map_err(|why| fault(format!("printed no usable token: {why}")))
}

/// A bare token, or JSON with `token` and perhaps `extensions` and an expiry. No error quotes the text.
pub fn read_output(text: &str) -> Result<IssuedToken, String> {
    if !text.trim_start().starts_with(['{', '[', '"']) {
        let token = BearerToken::new(text, StatedExpiry::default(), now())?;
        return Ok(IssuedToken { token, extensions: Extensions::new() });
    }
    let json: Value = serde_json::from_str(text).map_err(|_| "it starts as JSON, but is not")?;
    let value = ["token", "access_token", "accessToken"].into_iter().find_map(|key| json[key].as_str());
    let now = now();
    let token = BearerToken::new(value.ok_or("the JSON has no `token`")?, StatedExpiry::of_stored(&json, now), now)?;
    let extensions = Option::<Extensions>::deserialize(&json["extensions"]);
    let extensions = extensions.map_err(|_| "`extensions` must be an object of strings")?.unwrap_or_default();
    check_extensions(&extensions).map_err(|error| error.to_string())?;
    Ok(IssuedToken { token, extensions })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_bare_or_in_json() {
        assert_eq!(read_output(" abc\r\n").unwrap().token.value.expose(), "abc");
        let issued = read_output(r#"{"token": "abc", "expires_in": 90, "extensions": {"pool": "p-1"}}"#).unwrap();
        assert_eq!((issued.token.value.expose(), issued.token.lifetime), ("abc", Some(Duration::from_secs(90))));
        assert_eq!(issued.extensions["pool"], "p-1");
    }

    #[test]
    fn what_is_no_token_is_not_quoted() {
        for text in [
            "",
            "Logged in.\nhunter2",
            r#""hunter2""#,
            r#"{"token": "hunter2""#,
            r#"{"secret": "hunter2"}"#,
            r#"{"token": "abc", "extensions": "hunter2"}"#,
            r#"{"token": "abc", "extensions": {"hunter2": "x"}}"#,
            r#"{"token": "hunter2", "expires_at": 1000}"#,
        ] {
            assert!(!read_output(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
