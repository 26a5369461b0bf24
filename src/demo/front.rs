//! Stands in front of the mock cluster, and answers two requests that it lacks: DescribeGroups and DescribeConfigs.
//!
//! A skip rightly refuses to work without them. The answers are true of the mock, and cover one group and one topic.
//! About any other the request fails as it does on the mock. Everything else passes through.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::runtime::prelude::*;

const METADATA: i16 = 3;
const FIND_COORDINATOR: i16 = 10;
const DESCRIBE_GROUPS: i16 = 15;
const API_VERSIONS: i16 = 18;
const DESCRIBE_CONFIGS: i16 = 32;
/// librdkafka's own code for a request that a broker does not offer.
const NOT_OFFERED: i16 = -165;
const HOST: &str = "127.0.0.1";

#[derive(Clone, Copy)]
pub struct Described {
    /// A group that nobody ever joins.
    pub group: &'static str,
    pub topic: &'static str,
}

/// What to do with the mock's answer to a request.
enum Amendment {
    AddRequests,
    NameTheFront,
    Replace(Vec<u8>),
}

#[derive(Clone, Copy)]
struct Front {
    described: Described,
    port: u16,
    mock_port: u16,
}

/// Gives the address to use in place of the mock's.
pub fn open(mock: &str, described: Described) -> Result<String> {
    let listener = std::net::TcpListener::bind((HOST, 0))?;
    listener.set_nonblocking(true)?;
    let (address, mock) = (listener.local_addr()?, mock.parse::<std::net::SocketAddr>()?);
    let front = Front { described, port: address.port(), mock_port: mock.port() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let accept = async move {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(front.serve(client))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    std::thread::Builder::new().name("demo front".into()).spawn(move || runtime.block_on(accept))?;
    Ok(address.to_string())
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let (size, mut frame) = (from.read_u32().await?, Vec::new());
    from.take(size.into()).read_to_end(&mut frame).await?;
    Ok(frame)
}

async fn write_frame(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// A null string is read as an empty one.
fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = i16::from_be_bytes(take(bytes)?).max(0);
    bytes.split_off(..length as usize)
}

fn string(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&(text.as_ref().len() as i16).to_be_bytes(), text.as_ref()].concat()
}

impl Front {
    async fn serve(self, mut client: TcpStream) -> io::Result<()> {
        let mut mock = TcpStream::connect((HOST, self.mock_port)).await?;
        [&client, &mock].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let ((mut requests, mut to_client), (mut answers, mut to_mock)) = (client.split(), mock.split());
        let amendments = Mutex::new(HashMap::new());
        let forward = async {
            loop {
                let mut request = read_frame(&mut requests).await?;
                amendments.lock().extend(self.intercept(&mut request));
                write_frame(&mut to_mock, &request).await?;
            }
        };
        let back = async {
            loop {
                let mut answer = read_frame(&mut answers).await?;
                let amendment = answer.first_chunk().and_then(|id| amendments.lock().remove(id));
                amendment.into_iter().for_each(|amendment| self.amend(&mut answer, amendment));
                write_frame(&mut to_client, &answer).await?;
            }
        };
        tokio::select! { ended = forward => ended, ended = back => ended }
    }

    /// The request's correlation id, if its answer is to be changed. A request that the mock lacks is swapped for one that
    /// it has, which keeps the answers in order.
    fn intercept(&self, request: &mut Vec<u8>) -> Option<([u8; 4], Amendment)> {
        let body = &mut &request[..];
        let (key, _version, id, _client) = (take(body)?, take::<2>(body)?, take(body)?, take_string(body)?);
        let answer = match i16::from_be_bytes(key) {
            API_VERSIONS => return Some((id, Amendment::AddRequests)),
            METADATA | FIND_COORDINATOR => return Some((id, Amendment::NameTheFront)),
            DESCRIBE_GROUPS => self.describe_groups(body)?,
            DESCRIBE_CONFIGS => self.describe_configs(body)?,
            _ => return None,
        };
        *request = [&API_VERSIONS.to_be_bytes()[..], &[0, 0], &id, &string("")].concat();
        Some((id, Amendment::Replace([&id[..], &answer].concat())))
    }

    fn amend(&self, answer: &mut Vec<u8>, amendment: Amendment) {
        match amendment {
            Amendment::Replace(own) => *answer = own,
            Amendment::NameTheFront => {
                let [mock, own] =
                    [self.mock_port, self.port].map(|port| [HOST.as_bytes(), &i32::from(port).to_be_bytes()].concat());
                if let Some(at) = memchr::memmem::find(answer, &mock) {
                    answer[at..at + own.len()].copy_from_slice(&own);
                }
            }
            // After the id come an error code and the length of the list. Each request is offered in version 0 alone.
            Amendment::AddRequests => {
                if let [_, _, _, _, 0, 0, _, _, _, count, ..] = &mut answer[..] {
                    *count += 2;
                    let added = [DESCRIBE_GROUPS, 0, 0, DESCRIBE_CONFIGS, 0, 0];
                    answer.splice(10..10, added.into_iter().flat_map(i16::to_be_bytes));
                }
            }
        }
    }

    fn describe_groups(&self, body: &mut &[u8]) -> Option<Vec<u8>> {
        let count = take(body)?;
        let mut answer = count.to_vec();
        for _ in 0..i32::from_be_bytes(count) {
            let name = take_string(body)?;
            answer.extend(if name == self.described.group.as_bytes() { 0 } else { NOT_OFFERED }.to_be_bytes());
            // Its state, its protocol's type and name, and no members.
            answer.extend([string(name), string("Empty"), string(""), string(""), vec![0; 4]].concat());
        }
        Some(answer)
    }

    fn describe_configs(&self, body: &mut &[u8]) -> Option<Vec<u8>> {
        let count = take(body)?;
        let mut answer = [[0; 4], count].concat();
        for _ in 0..i32::from_be_bytes(count) {
            let ([kind], name) = (take(body)?, take_string(body)?);
            (0..i32::from_be_bytes(take(body)?)).try_for_each(|_| take_string(body).map(drop))?;
            let (code, settings): (i16, &[_]) = match name == self.described.topic.as_bytes() {
                true => (0, &[("cleanup.policy", "delete"), ("retention.bytes", "5242880")]),
                false => (NOT_OFFERED, &[]),
            };
            answer.extend([&code.to_be_bytes()[..], &string(""), &[kind], &string(name)].concat());
            answer.extend((settings.len() as i32).to_be_bytes());
            // None is read-only, a default or sensitive.
            answer.extend(settings.iter().flat_map(|(name, value)| [string(name), string(value), vec![0; 3]].concat()));
        }
        Some(answer)
    }
}
