use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use super::*;

/// Answers each request with the next of `replies`, and tells what was asked.
fn serve(replies: Vec<String>) -> (Url, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/page?key=hunter2", listener.local_addr().unwrap()).parse().unwrap();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let head = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            sender.send(head.collect::<Vec<_>>().join("\n")).ok();
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    (url, requests)
}

fn reply(status: &str, header: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn fetch(url: Url, timeout: Duration) -> Result<Vec<u8>, HttpError> {
    let http = Http::new(&Access { bearer: Some(&Secret::new("hunter2")), ..Access::default() }, timeout)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { http.send(http.get(url)).await?.bytes(10).await })
}

fn get(url: Url) -> Result<Vec<u8>, HttpError> {
    fetch(url, Duration::from_secs(60))
}

#[test]
fn a_redirect_is_followed_at_home_and_never_to_another_server() {
    let (elsewhere, strangers) = serve(vec![reply("200 OK", "A: b", "theirs")]);
    let (url, requests) = serve(vec![
        reply("302 Found", "Location: /moved", ""),
        reply("200 OK", "A: b", "ours"),
        reply("307 Elsewhere", &format!("Location: {elsewhere}"), ""),
    ]);
    assert_eq!(get(url.clone()).unwrap(), b"ours");
    assert!(requests.iter().nth(1).unwrap().contains("Bearer hunter2"));
    assert!(matches!(get(url), Err(HttpError::Status { code: 307, .. })));
    assert!(strangers.try_recv().is_err());
}

#[test]
fn a_cut_off_large_or_slow_reply_is_an_error() {
    let cut = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf".to_owned();
    let (url, _requests) = serve(vec![cut, reply("200 OK", "A: b", "eleven byte")]);
    assert!(matches!(get(url.clone()), Err(HttpError::CutOff(_))));
    assert_eq!(get(url), Err(HttpError::TooLarge(10)));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, limit) = (format!("http://{}", silent.local_addr().unwrap()), Duration::from_millis(50));
    assert_eq!(fetch(url.parse().unwrap(), limit), Err(HttpError::Timeout(limit)));
}

#[test]
fn no_error_holds_a_secret() {
    let (url, _requests) = serve(vec![reply("429 Slow", "Retry-After: 7", "token hunter2 \x1b[2J"), "nonsense".into()]);
    let errors = [get(url.clone()).unwrap_err(), get(url.clone()).unwrap_err()];
    assert_eq!(errors[0].to_string(), "HTTP 429: token *** \\x1b[2J");
    assert!(matches!(errors[0], HttpError::Status { retry_after: Some(wait), .. } if wait.as_secs() == 7));
    assert!(!format!("{errors:?} {}", shown(&url)).contains("hunter2"));
}
