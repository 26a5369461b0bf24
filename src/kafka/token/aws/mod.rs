//! MSK's IAM login, whose token is a URL that is signed with AWS credentials.

mod credentials;
mod host;
mod signer;
#[cfg(test)]
mod tests;

pub use signer::{MskLogin, MskSigner};
