//! Fetches one token, from whichever source a login names.

use std::path::{Path, PathBuf};

use super::aws::MskSigner;
use super::command::{read_output, token_from_command};
use super::login::{Issuer, TokenLogin};
use super::state::{Extensions, IssuedToken};
use crate::http::oidc::OidcClient;
use crate::http::{Access, SocksProxy};
use crate::runtime::prelude::*;
use crate::runtime::read_text;

enum Fetching {
    Oidc(OidcClient),
    File(PathBuf),
    Command(String, Vec<String>),
    Msk(MskSigner),
}

pub struct TokenSource {
    fetching: Fetching,
    extensions: Extensions,
    /// Runs on the caller's thread, so that no other work can hold up a renewal.
    tokio: tokio::runtime::Runtime,
}

impl TokenSource {
    pub fn new(login: &TokenLogin, proxy: Option<&SocksProxy>) -> Result<Self> {
        let fetching = match &login.issuer {
            Issuer::Oidc(credentials, trust) => {
                Fetching::Oidc(OidcClient::new(credentials.clone(), &Access { proxy, ..trust.access() })?)
            }
            Issuer::File(path) => Fetching::File(path.clone()),
            Issuer::Command(program, arguments) => Fetching::Command(program.clone(), arguments.clone()),
            Issuer::Msk(login) => Fetching::Msk(MskSigner::new(login, proxy)?),
        };
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { fetching, extensions: login.extensions.clone(), tokio })
    }

    /// The error names the step that failed, and a remedy.
    pub fn fetch(&self) -> Result<IssuedToken> {
        let bare = |token| IssuedToken { token, extensions: Extensions::new() };
        let mut issued = match &self.fetching {
            Fetching::Oidc(client) => bare(self.tokio.block_on(client.fetch())?),
            Fetching::File(path) => token_from_file(path)?,
            Fetching::Command(program, arguments) => self.tokio.block_on(token_from_command(program, arguments))?,
            Fetching::Msk(signer) => bare(self.tokio.block_on(signer.token())?),
        };
        issued.extensions.extend(self.extensions.clone());
        Ok(issued)
    }
}

fn token_from_file(path: &Path) -> Result<IssuedToken> {
    let remedy = "check the path, and the program that writes the file";
    let text = read_text(path).map_err(|error| anyhow!("the token file failed: {error:#}; {remedy}"))?;
    read_output(&text).map_err(|why| anyhow!("the token file {} cannot be used: {why}; {remedy}", path.display()))
}
