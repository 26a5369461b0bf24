//! A proxy on loopback that holds every byte back for a set time, as distance does. It does not limit bandwidth.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Stops listening when dropped. A connection lasts until either side closes it.
pub struct Proxy {
    /// The addresses that it listens on, as `bootstrap.servers` takes them.
    pub brokers: String,
    stop: Arc<AtomicBool>,
    listeners: Vec<JoinHandle<()>>,
}

impl Proxy {
    /// Each route is an address to listen on, and the address to pass its connections to.
    pub fn start(routes: Vec<(String, String)>, round_trip: Duration) -> Self {
        let brokers = routes.iter().map(|(address, _)| address.as_str()).collect::<Vec<_>>().join(",");
        let stop = Arc::new(AtomicBool::new(false));
        let listen = |(address, broker): (String, String)| {
            let (listener, stop) = (TcpListener::bind(address).unwrap(), stop.clone());
            std::thread::spawn(move || {
                for client in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten() {
                    if let Ok(broker) = TcpStream::connect(&broker) {
                        forward(&client, &broker, round_trip / 2);
                        forward(&broker, &client, round_trip / 2);
                    }
                }
            })
        };
        let listeners = routes.into_iter().map(listen).collect();
        Self { brokers, stop, listeners }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        for (address, listener) in self.brokers.split(',').zip(self.listeners.drain(..)) {
            // One more connection wakes the listener.
            drop(TcpStream::connect(address));
            listener.join().unwrap();
        }
    }
}

/// One thread reads and another writes, so that the delays of pipelined requests overlap.
fn forward(from: &TcpStream, to: &TcpStream, delay: Duration) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now() + delay, buffer[..size].to_vec())).is_err() {
                break;
            }
        }
    });
    std::thread::spawn(move || {
        for (due, chunk) in chunks {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&chunk).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    });
}
