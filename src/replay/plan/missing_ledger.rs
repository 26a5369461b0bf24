//! The one refusal that the dashboard can mend itself: its sentence, and how to tell it from the others.

pub const RUN_INIT: &str = "run `parkwatch init --create-topics`";
const NO_LEDGER: &str = "which records every replay, does not exist";

pub fn missing_ledger(topic: &str) -> String {
    format!(
        "the ledger topic `{topic}`, {NO_LEDGER}; {RUN_INIT} with the same connection options, or let a plan in the \
         dashboard create it"
    )
}

/// Whether a problem is the one that creating the ledger mends.
pub fn is_missing_ledger(problem: &str) -> bool {
    problem.contains(NO_LEDGER)
}

#[test]
fn the_sentence_is_told_from_that_of_another_missing_topic() {
    assert!(is_missing_ledger(&missing_ledger("parkwatch-ledger")));
    assert!(!is_missing_ledger(&format!("the staging topic `ledger` does not exist; {RUN_INIT}")));
}
