//! A real `ssh -D` to a real `sshd`, both on loopback. Only that `sshd` can resolve `PRIVATE_HOST`.

use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::broker::rig_script;
use super::{signal, wait_for};

/// The name that the broker's `PRIVATE_BROKERS` listener advertises, and that its certificate has.
pub const PRIVATE_HOST: &str = "kafka.parkwatch.invalid";
/// Another name of the same host, which no certificate has.
pub const OTHER_HOST: &str = "other.parkwatch.invalid";

pub struct Bastion {
    /// For `--proxy`. It stays the same when the tunnel is opened again.
    pub url: String,
    address: String,
    folder: TempDir,
    /// `ssh` and `sshd`, each the leader of a process group.
    processes: Vec<Child>,
}

impl Bastion {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for key in ["host", "user"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.path().join(key));
            assert!(keygen.status().unwrap().success());
        }
        std::fs::write(folder.path().join("hosts"), format!("127.0.0.1 {PRIVATE_HOST} {OTHER_HOST}\n")).unwrap();
        let port = Command::new(rig_script("ports")).arg("1").output().unwrap().stdout;
        let address = format!("127.0.0.1:{}", String::from_utf8(port).unwrap().trim());
        let mut bastion = Self { url: format!("socks5://{address}"), address, folder, processes: Vec::new() };
        bastion.open();
        bastion
    }

    /// `sshd -i` serves one connection, and so leaves no daemon behind.
    pub fn open(&mut self) {
        let file = |name: &str| self.folder.path().join(name).display().to_string();
        let options = |options: &[&str]| Vec::from_iter(options.iter().map(|option| format!("-o{option}")));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-N", "-D", &self.address, "-i", &file("user"), "-E", &file("log")]);
        ssh.args(options(&["BatchMode=yes", "IdentityAgent=none", "StrictHostKeyChecking=no"]));
        ssh.args(options(&["ExitOnForwardFailure=yes", &format!("UserKnownHostsFile={}", file("known"))]));
        ssh.args(["-p", &listener.local_addr().unwrap().port().to_string(), "127.0.0.1"]);
        self.processes.push(ssh.stdin(Stdio::null()).process_group(0).spawn().unwrap());

        listener.set_nonblocking(true).unwrap();
        let connection = OwnedFd::from(wait_for("ssh to connect", || listener.accept().ok()).0);
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-f", "/dev/null", "-h", &file("host"), "-E", &file("log")]);
        sshd.args(options(&["StrictModes=no", &format!("AuthorizedKeysFile={}", file("user.pub"))]));
        sshd.env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_HOSTS", file("hosts"));
        sshd.stdin(connection.try_clone().unwrap()).stdout(connection).process_group(0);
        self.processes.push(sshd.spawn().expect("tests/run installs it"));

        wait_for("the tunnel", || {
            let has_ended = self.processes[0].try_wait().unwrap().is_some();
            assert!(!has_ended, "ssh ended: {}", std::fs::read_to_string(file("log")).unwrap());
            TcpStream::connect(&self.address).ok()
        });
    }

    pub fn close(&mut self) {
        for mut process in self.processes.drain(..) {
            signal_group(&process, libc::SIGKILL);
            process.wait().unwrap();
        }
    }

    /// As when the network to the bastion is gone: `ssh` goes on taking bytes, which wait for `thaw`.
    pub fn freeze(&self) {
        signal_group(&self.processes[1], libc::SIGSTOP);
    }

    pub fn thaw(&self) {
        signal_group(&self.processes[1], libc::SIGCONT);
    }
}

impl Drop for Bastion {
    fn drop(&mut self) {
        self.close();
    }
}

fn signal_group(leader: &Child, number: i32) {
    signal(leader.id().wrapping_neg(), number);
}
