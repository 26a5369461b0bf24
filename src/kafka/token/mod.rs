//! Logins with a token. parkwatch gets the token itself, and hands it to librdkafka's OAUTHBEARER.

mod aws;
mod command;
mod keeper;
mod login;
mod source;
mod state;

pub(super) use keeper::TokenKeeper;
pub(super) use login::{TokenLogin, is_token_key, names_token_source};
pub(super) use state::{Extensions, TokenState, TokenTime};
