//! Opens one connection through a SOCKS5 proxy, for a caller that blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use tokio_socks::Error;
use tokio_socks::io::AsyncSocket;
use tokio_socks::tcp::Socks5Stream;

use super::proxy::{ProxyFault, SocksProxy};
use crate::runtime::prelude::*;

impl SocksProxy {
    /// A connection to `host`, whose name the proxy resolves. The error is a sentence that names the proxy.
    pub fn connect(&self, host: &str, port: u16, within: Duration) -> Result<TcpStream, String> {
        let deadline = Instant::now() + within;
        let tunnel =
            self.reach(deadline).and_then(|stream| self.shake_hands(TimedStream { stream, deadline }, (host, port)));
        tunnel.map_err(|fault| self.explain(fault, &format!("{host}:{port}")))
    }

    fn reach(&self, deadline: Instant) -> Result<TcpStream, ProxyFault> {
        let mut result = Err(ErrorKind::NotFound.into());
        for address in self.address.to_socket_addrs().or(Err(ProxyFault::Down))? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, time_left(deadline)?));
        }
        result.or(Err(ProxyFault::Down))
    }

    fn shake_hands(&self, stream: TimedStream, target: (&str, u16)) -> Result<TcpStream, ProxyFault> {
        // The stream blocks, so the future is ready at its first poll.
        let tunnel = match &self.login {
            None => Socks5Stream::connect_with_socket(stream, target).now_or_never(),
            Some((user, password)) => {
                Socks5Stream::connect_with_password_and_socket(stream, target, user, password.expose()).now_or_never()
            }
        };
        Ok(tunnel.ok_or(ProxyFault::Silent)?.map_err(fault)?.into_inner().stream)
    }
}

fn fault(error: Error) -> ProxyFault {
    match error {
        Error::Io(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => ProxyFault::Silent,
        Error::Io(_) => ProxyFault::HungUp,
        Error::NoAcceptableAuthMethods
        | Error::UnknownAuthMethod
        | Error::AuthorizationRequired
        | Error::PasswordAuthFailure(_) => ProxyFault::Login,
        Error::InvalidResponseVersion | Error::InvalidReservedByte | Error::UnknownAddressType => ProxyFault::NotSocks,
        other => ProxyFault::Refused(other.to_string().to_lowercase()),
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// One deadline covers all of its reads and writes, so a proxy cannot stretch a handshake by trickling.
struct TimedStream {
    stream: TcpStream,
    deadline: Instant,
}

impl TimedStream {
    fn in_time(&self, mut call: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            let left = Some(time_left(self.deadline)?);
            self.stream.set_read_timeout(left).and(self.stream.set_write_timeout(left))?;
            match call(&self.stream) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

impl AsyncSocket for TimedStream {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.in_time(|mut stream| stream.read(buffer)))
    }

    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.in_time(|mut stream| stream.write(buffer)))
    }
}
