//! A producer's sockets. The kernel would go on sending what an ordinary socket holds, for many minutes after the
//! producer has given up on it or the process has died, and a record that arrives then may have been sent again.

use std::ffi::c_int;
use std::net::Shutdown;
use std::os::fd::AsRawFd;

use socket2::Socket;

use crate::runtime::prelude::*;

/// The open sockets of one producer.
#[derive(Default)]
pub(super) struct Sockets(Mutex<Vec<Socket>>);

impl Sockets {
    /// Gives the descriptor, which stays open until `close`.
    pub fn keep(&self, socket: Socket, send_within: Duration) -> c_int {
        forbid_late_sends(&socket, send_within);
        let descriptor = socket.as_raw_fd();
        self.0.lock().push(socket);
        descriptor
    }

    pub fn close(&self, descriptor: c_int) {
        self.0.lock().retain(|socket| socket.as_raw_fd() != descriptor);
    }

    /// No thread can write to them after this, whatever it was about to do.
    pub fn shut_down(&self) {
        self.0.lock().iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

/// Has a socket drop its unsent data when it is closed and, on Linux, when data has waited for `send_within`.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn forbid_late_sends(socket: &Socket, send_within: Duration) {
    let results = [
        socket.set_linger(Some(Duration::ZERO)),
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(send_within)),
    ];
    // Some sandboxes lack an option, and a producer without it is better than none.
    for error in results.into_iter().filter_map(Result::err) {
        log::warn!("a producer's socket may send late: {error}");
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::io::{ErrorKind, Write};
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use super::*;

    /// The socket stays open here, as a frozen process's does.
    #[test]
    fn the_kernel_gives_up_on_data_that_the_peer_does_not_take() {
        let peer = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let socket = Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        forbid_late_sends(&socket, Duration::from_millis(300));
        socket.connect(&peer.local_addr().unwrap().into()).unwrap();

        let mut stream = TcpStream::from(socket);
        stream.set_write_timeout(Some(Duration::from_secs(10))).unwrap();
        let error = std::iter::repeat_with(|| stream.write_all(&[0; 1 << 16])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
