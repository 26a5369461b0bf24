//! Logins with a token. parkwatch gets the token itself, and hands it to librdkafka's OAUTHBEARER.

mod aws;
mod command;
mod keeper;
mod login;
mod source;
mod state;

pub(super) use keeper::TokenKeeper;
pub use login::{COMMAND as TOKEN_COMMAND, ENDPOINT as TOKEN_ENDPOINT};
pub use login::{EndpointTrust, list_extensions, names_token_source, oidc_login};
pub(super) use login::{TokenLogin, is_token_key};
pub(super) use state::{Extensions, TokenState, TokenTime};
