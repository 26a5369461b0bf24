//! A cluster's token, how the last attempt to get one went, and when the next is due.

use crate::http::BearerToken;
use crate::runtime::prelude::*;
use crate::runtime::{Secret, since_boot};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A refused token may have been revoked, or the next may be just as wrong.
const REPLACE_REFUSED_AFTER: Duration = Duration::from_secs(60);
/// A broker's answer can be about a token that has been replaced since.
const TOKENS_HIDDEN: usize = 4;

/// What SASL sends along with the token.
pub type Extensions = BTreeMap<String, String>;

/// The rules are those of RFC 7628, which librdkafka enforces.
pub fn check_extensions(extensions: &Extensions) -> Result<()> {
    for (name, value) in extensions {
        let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        ensure!(is_name, "the name of a token's extension has only letters, and is not `auth`");
        let is_text = value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        ensure!(is_text, "the value of a token's extension is one line of ASCII");
    }
    Ok(())
}

#[derive(Clone, derive_more::Debug)]
pub struct IssuedToken {
    pub token: BearerToken,
    #[debug(skip)]
    pub extensions: Extensions,
}

/// A time on two clocks. The wall clock can be set back, and the other stands still in a paused virtual machine.
#[derive(Clone, Copy, Debug)]
pub struct TokenTime {
    wall: Millis,
    since_boot: Duration,
}

impl TokenTime {
    pub fn now() -> Self {
        Self { wall: now(), since_boot: since_boot() }
    }

    fn since(self, earlier: Self) -> Duration {
        let on_the_wall = Duration::from_millis((self.wall - earlier.wall).max(0) as u64);
        on_the_wall.max(self.since_boot.saturating_sub(earlier.since_boot))
    }
}

struct FailedAttempts {
    why: String,
    in_a_row: u32,
    last: TokenTime,
}

#[derive(Default)]
pub struct TokenState {
    /// With the time at which it was asked for.
    latest: Option<(IssuedToken, TokenTime)>,
    failed: Option<FailedAttempts>,
    was_refused: bool,
    hidden: VecDeque<Secret>,
}

impl TokenState {
    pub fn renewed(&mut self, issued: IssuedToken, asked_at: TokenTime) {
        self.hidden.push_front(issued.token.value.clone());
        self.hidden.truncate(TOKENS_HIDDEN);
        (self.latest, self.failed, self.was_refused) = (Some((issued, asked_at)), None, false);
    }

    pub fn failed(&mut self, why: String, now: TokenTime) {
        let in_a_row = self.failed.as_ref().map_or(1, |failed| failed.in_a_row.saturating_add(1));
        self.failed = Some(FailedAttempts { why, in_a_row, last: now });
    }

    pub fn refused_by_a_broker(&mut self) {
        self.was_refused = true;
    }

    pub fn latest(&self) -> Option<&IssuedToken> {
        self.latest.as_ref().map(|(issued, _)| issued)
    }

    pub fn has_tried(&self) -> bool {
        self.latest.is_some() || self.failed.is_some()
    }

    /// `None` without a token, or if its expiry is unknown.
    pub fn time_left(&self, now: TokenTime) -> Option<Duration> {
        let (issued, at) = self.latest.as_ref()?;
        Some(issued.token.lifetime?.saturating_sub(now.since(*at)))
    }

    pub fn is_due(&self, now: TokenTime) -> bool {
        match (&self.failed, &self.latest) {
            (Some(failed), _) => {
                let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failed.in_a_row - 1)).min(LONGEST_PAUSE);
                // No pause outlasts a token that still works.
                let left = self.time_left(failed.last).filter(|left| !left.is_zero());
                now.since(failed.last) >= left.map_or(pause, |left| pause.min(left / 2).max(FIRST_PAUSE))
            }
            (None, Some((issued, at))) => {
                let age = now.since(*at);
                age >= issued.token.renew_after() || (self.was_refused && age >= REPLACE_REFUSED_AFTER)
            }
            (None, None) => true,
        }
    }

    /// Why the last attempt failed, if it did.
    pub fn trouble(&self, now: TokenTime) -> Option<String> {
        let why = &self.failed.as_ref()?.why;
        Some(match &self.latest {
            None => format!("cannot get a token: {why}"),
            Some(_) if self.is_spent(now) => format!("the token no longer works, and cannot be renewed: {why}"),
            Some(_) => format!("cannot renew the token, so the old one is still in use: {why}"),
        })
    }

    /// The trouble, if it leaves no token to log in with.
    pub fn obstacle(&self, now: TokenTime) -> Option<String> {
        self.trouble(now).filter(|_| self.is_spent(now))
    }

    fn is_spent(&self, now: TokenTime) -> bool {
        self.latest.is_none() || self.was_refused || self.time_left(now).is_some_and(|left| left.is_zero())
    }

    pub fn without_tokens(&self, text: &str) -> String {
        self.hidden.iter().fold(text.to_owned(), |text, token| token.hidden_in(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJwYXJrd2F0Y2gifQ.c2lnbmF0dXJlc2lnbmF0dXJl";

    fn at(seconds: u64) -> TokenTime {
        TokenTime { wall: seconds as Millis * 1000, since_boot: Duration::from_secs(seconds) }
    }

    fn lasting(seconds: u64) -> TokenState {
        let token = BearerToken { value: Secret::new(TOKEN), lifetime: Some(Duration::from_secs(seconds)) };
        let mut state = TokenState::default();
        state.renewed(IssuedToken { token, extensions: Extensions::new() }, at(0));
        state
    }

    #[test]
    fn failed_renewals_are_retried_with_growing_pauses_that_shrink_before_the_end() {
        let (mut state, mut attempts) = (lasting(200), Vec::new());
        for second in 0..270 {
            if state.is_due(at(second)) {
                attempts.push(second);
                state.failed("down".into(), at(second));
            }
        }
        assert_eq!(attempts, [100, 101, 103, 107, 115, 131, 161, 181, 191, 196, 198, 199, 200, 230, 260]);
    }

    #[test]
    fn a_failed_renewal_is_an_obstacle_only_once_the_token_has_expired() {
        let mut state = lasting(200);
        state.failed("down".into(), at(100));
        assert!(state.trouble(at(199)).unwrap().contains("still in use: down"));
        assert_eq!(state.obstacle(at(199)), None);
        assert!(state.obstacle(at(200)).unwrap().contains("cannot be renewed: down"));
    }

    #[test]
    fn a_sleep_that_only_one_clock_saw_makes_the_renewal_due() {
        assert!(!lasting(200).is_due(at(1)));
        assert!(lasting(200).is_due(TokenTime { wall: 9_000_000, ..at(1) }));
        assert!(lasting(200).is_due(TokenTime { wall: -9_000_000, ..at(9000) }));
    }

    #[test]
    fn a_refused_token_is_replaced_early_but_not_at_once() {
        let mut state = lasting(3600);
        state.refused_by_a_broker();
        assert_eq!([59, 60].map(|second| state.is_due(at(second))), [false, true]);
    }

    #[test]
    fn a_token_is_hidden_even_where_it_is_cut_short() {
        let line = format!("bad token {TOKEN}, or \"{}", &TOKEN[..40]);
        assert_eq!(lasting(1).without_tokens(&line), "bad token ***, or \"***.***");
    }
}
