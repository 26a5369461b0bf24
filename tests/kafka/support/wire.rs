//! Two questions in Kafka's protocol, put to exactly one broker. A client library would choose the broker itself,
//! and might wait for a frozen one.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

const METADATA: (i16, i16) = (3, 4);
const FIND_COORDINATOR: (i16, i16) = (10, 1);

/// The brokers of one partition.
#[derive(Clone, Debug)]
pub struct Placement {
    /// -1 if there is none.
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

pub struct View {
    pub brokers: Vec<i32>,
    /// By topic and partition.
    pub partitions: Vec<((String, i32), Placement)>,
}

/// The whole cluster, as that broker sees it.
pub fn view(broker: &str) -> Option<View> {
    let every_topic_and_create_none = [0xff, 0xff, 0xff, 0xff, 0];
    let mut reply = ask(broker, METADATA, &every_topic_and_create_none)?;
    let brokers = reply.list(|reply| {
        let (id, _host, _port, _rack) = (reply.int(), reply.text(), reply.int(), reply.text());
        id
    });
    let (_cluster, _controller) = (reply.text(), reply.int());
    let topics = reply.list(|reply| {
        let (_error, topic, _is_internal) = (reply.short(), reply.text(), reply.take::<1>());
        reply.list(|reply| {
            let (_error, partition, leader) = (reply.short(), reply.int(), reply.int());
            let (replicas, in_sync) = (reply.list(Reply::int), reply.list(Reply::int));
            ((topic.clone(), partition), Placement { leader, replicas, in_sync })
        })
    });
    Some(View { brokers, partitions: topics.concat() })
}

pub fn coordinator(broker: &str, group: &str) -> Option<i32> {
    let body = [&(group.len() as i16).to_be_bytes(), group.as_bytes(), &[0]].concat();
    let mut reply = ask(broker, FIND_COORDINATOR, &body)?;
    let (error, _why, node) = (reply.short(), reply.text(), reply.int());
    (error == 0).then_some(node)
}

fn ask(broker: &str, (api, version): (i16, i16), body: &[u8]) -> Option<Reply> {
    let correlation_and_no_client_id = [0, 0, 0, 1, 0xff, 0xff];
    let request = [&api.to_be_bytes()[..], &version.to_be_bytes(), &correlation_and_no_client_id, body].concat();
    let mut socket = TcpStream::connect(broker).ok()?;
    socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    socket.write_all(&[&(request.len() as i32).to_be_bytes()[..], &request].concat()).ok()?;
    let mut size = [0; 4];
    socket.read_exact(&mut size).ok()?;
    let mut bytes = vec![0; i32::from_be_bytes(size) as usize];
    socket.read_exact(&mut bytes).ok()?;
    let mut reply = Reply(bytes.into_iter());
    let (_correlation, _throttle) = (reply.int(), reply.int());
    Some(reply)
}

struct Reply(std::vec::IntoIter<u8>);

impl Reply {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.0.next().unwrap())
    }

    fn short(&mut self) -> i16 {
        i16::from_be_bytes(self.take())
    }

    fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.take())
    }

    fn text(&mut self) -> String {
        let size = self.short().max(0) as usize;
        String::from_utf8(self.0.by_ref().take(size).collect()).unwrap()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.int()).map(|_| item(self)).collect()
    }
}
