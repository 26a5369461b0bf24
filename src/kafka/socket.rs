//! A producer's sockets. The kernel would go on sending what an ordinary socket holds, for many minutes after the
//! producer has given up on it or the process has died, and a record that arrives then may have been sent again.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use parking_lot::Mutex;

/// The open sockets of one producer.
#[derive(Default)]
pub(super) struct Sockets(Mutex<Vec<OwnedFd>>);

impl Sockets {
    /// Gives the descriptor, or -1 with `errno` set.
    pub fn open(&self, domain: c_int, kind: c_int, protocol: c_int, send_within: Option<Duration>) -> c_int {
        let Some(socket) = without_late_sends(domain, kind, protocol, send_within) else { return -1 };
        let descriptor = socket.as_raw_fd();
        self.0.lock().push(socket);
        descriptor
    }

    pub fn close(&self, descriptor: c_int) {
        self.0.lock().retain(|socket| socket.as_raw_fd() != descriptor);
    }

    /// No thread can write to them after this, whatever it was about to do.
    pub fn shut_down(&self) {
        for socket in self.0.lock().iter() {
            // SAFETY: the descriptor is open, and this call takes no pointer.
            unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }
}

/// A socket that drops its unsent data when it is closed and, on Linux, when data has waited for `send_within`.
/// After `None`, `errno` says why.
fn without_late_sends(domain: c_int, kind: c_int, protocol: c_int, send_within: Option<Duration>) -> Option<OwnedFd> {
    // A hook must not inherit it, or it would outlive its closing here.
    #[cfg(target_os = "linux")]
    let kind = kind | libc::SOCK_CLOEXEC;
    // SAFETY: `socket` takes no pointer, and nothing else owns a descriptor that it returns.
    let socket = unsafe {
        let descriptor = libc::socket(domain, kind, protocol);
        (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))?
    };
    set(&socket, libc::SOL_SOCKET, libc::SO_LINGER, libc::linger { l_onoff: 1, l_linger: 0 });
    #[cfg(target_os = "linux")]
    if let Some(time) = send_within {
        let millis = c_int::try_from(time.as_millis()).unwrap_or(c_int::MAX);
        set(&socket, libc::IPPROTO_TCP, libc::TCP_USER_TIMEOUT, millis);
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = send_within;
        // SAFETY: the descriptor is open, and this command takes no pointer.
        unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Some(socket)
}

/// Some sandboxes lack an option, and a producer without it is better than none.
fn set<T>(socket: &OwnedFd, level: c_int, option: c_int, value: T) {
    let size = size_of::<T>() as libc::socklen_t;
    // SAFETY: the descriptor is open, and `value` has the size that is given.
    if unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, (&raw const value).cast(), size) } != 0 {
        log::warn!("a producer's socket may send late: option {option}: {}", std::io::Error::last_os_error());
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
        let socket = without_late_sends(libc::AF_INET, libc::SOCK_STREAM, 0, Some(Duration::from_millis(300))).unwrap();
        let address = libc::sockaddr_in {
            sin_family: libc::AF_INET as _,
            sin_port: peer.local_addr().unwrap().port().to_be(),
            sin_addr: libc::in_addr { s_addr: Ipv4Addr::LOCALHOST.to_bits().to_be() },
            sin_zero: [0; 8],
        };
        // SAFETY: the descriptor is open, and `address` has the size that is given.
        let code =
            unsafe { libc::connect(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) };
        assert_eq!(code, 0);

        let mut stream = TcpStream::from(socket);
        stream.set_write_timeout(Some(Duration::from_secs(10))).unwrap();
        let error = std::iter::repeat_with(|| stream.write_all(&[0; 1 << 16])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
