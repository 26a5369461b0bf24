//! A cluster whose names resolve only at the far end of `ssh -D`, and proxies that misbehave.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::frozen_holder::stallable;
use super::{Site, parks};
use crate::support::{Bastion, ClickHouse, OTHER_HOST, PRIVATE_HOST, Parkwatch, StandIn, kafka, lago, rig, wait_until};

/// Flags that lead to the broker's private name, over TLS.
fn through(proxy: &str, parkwatch: &Parkwatch) -> Parkwatch {
    at(rig().var("PRIVATE_BROKERS"), proxy, parkwatch)
}

fn at(brokers: &str, proxy: &str, parkwatch: &Parkwatch) -> Parkwatch {
    let ca = format!("ssl.ca.location={}", rig().file("ca.pem"));
    parkwatch.clone().args(&["--proxy", proxy, "-b", brokers, "-X", "security.protocol=ssl", "-X", &ca])
}

fn site_with_parks(count: usize, settings: &str) -> (Site, StandIn) {
    let site = Site::new(kafka(), &[]).with(settings);
    kafka().produce(&site.dlq, parks(0..count));
    let consumer = StandIn::start(kafka(), &site.group, &site.input, |_, _| true);
    (site, consumer)
}

#[test]
fn a_private_cluster_is_watched_and_replayed_to_with_its_host_name_checked() {
    let (bastion, (site, _consumer)) = (Bastion::start(), site_with_parks(40, ""));
    let parkwatch = through(&bastion.url, &site.parkwatch);
    let doctor = parkwatch.run(&["doctor"]).exits(0).prints(&format!("answers through {}", bastion.url));
    doctor.prints(&format!("broker {}", rig().var("PRIVATE_BROKERS"))).prints("its advertised address works");
    assert_eq!(parkwatch.json(&["parks"])["waiting"], 40);
    parkwatch.run(&["replay", "start", "--yes"]).exits(0);
    site.assert_each_park_was_sent_once(kafka());

    let misnamed = rig().var("PRIVATE_BROKERS").replace(PRIVATE_HOST, OTHER_HOST);
    at(&misnamed, &bastion.url, &site.parkwatch)
        .run(&["parks"])
        .exits(3)
        .warns("has a TLS certificate that cannot be verified");
    let closed = rig().var("CLOSED_ADDRESS").replace("127.0.0.1", PRIVATE_HOST);
    at(&closed, &bastion.url, &site.parkwatch)
        .run(&["parks"])
        .exits(3)
        .warns(&format!("{} hung up when asked for {closed}", bastion.url));
}

#[test]
fn a_clusters_proxy_in_the_profile_also_leads_to_its_clickhouse_metrics_and_workflows() {
    let (bastion, clickhouse, lago) =
        (Bastion::start(), ClickHouse::with_lago_tables(), lago::Pipeline::create(kafka()));
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let private = |url: &str| url.replace("127.0.0.1", PRIVATE_HOST);
    let (web, warehouse) = (private(&format!("http://{}", server.server_addr())), private(&clickhouse.url));
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let is_api = request.url().starts_with("/api/");
            let page = if is_api { r#"{"results": []}"# } else { "cdp_events_team_id_source{source=\"header\"} 7\n" };
            drop(request.respond(tiny_http::Response::from_string(page)));
        }
    });
    let parkwatch = Parkwatch::with_profile(&format!(
        "[clusters.main]\nbrokers = '{}'\nproxy = '{}'\n[ledger]\ntopic = '{}'\n{}\n\
         [pipelines.lago.clickhouse]\nurl = '{warehouse}'\nusername = 'reader'\npassword = '{}'\n\
         [metrics]\nurls = ['{web}/_metrics']\n[loops]\nurl = '{web}'\nprojects = [42]",
        private(&kafka().brokers),
        bastion.url.replace("socks5", "socks5h"),
        kafka().create_ledger(),
        lago.table(),
        rig().var("PASSWORD"),
    ));
    parkwatch.run(&["doctor"]).exits(0).prints(&format!("{warehouse} answers"));
    assert_eq!(parkwatch.json(&["rollout", "--for", "0s"])["metrics"]["header"], 7);
    assert_eq!(parkwatch.json(&["loops"])["cycles"], serde_json::json!([]));
    let by_dns = parkwatch.run(&["--metrics", &format!("dns+{web}/_metrics"), "rollout", "--for", "0s"]);
    by_dns.exits(3).warns("dns+ cannot list pods through the proxy");
}

#[test]
fn the_dashboard_names_a_proxy_that_is_down_recovers_and_quits_while_it_hangs() {
    let (mut bastion, (site, _consumer)) = (Bastion::start(), site_with_parks(3, ""));
    bastion.close();
    let mut screen = through(&bastion.url, &site.parkwatch).terminal(&[], 200, 40);
    screen.sees(&format!("the proxy {} is down", bastion.url));
    bastion.open();
    screen.sees("3 waiting");
    bastion.close();
    kafka().produce(&site.dlq, parks(3..5));
    bastion.open();
    screen.sees("5 waiting");
    bastion.freeze();
    screen.sees(&bastion.url);
    let began = Instant::now();
    assert_eq!(screen.press("q").exit_code(), Some(0));
    assert!(began.elapsed() < Duration::from_secs(3), "quitting took {:?}", began.elapsed());
}

#[test]
fn records_that_a_tunnel_delivers_after_a_takeover_are_not_sent_again() {
    let (bastion, (site, _consumer)) = (Bastion::start(), site_with_parks(40, "lease = '4s'\nproxy_wait = '15s'"));
    let holder = stallable(&site).env("FREEZE_BEFORE", "order 25");
    let mut holder = holder.spawn(&["--proxy", &bastion.url, "replay", "start", "--yes", "--rate", "20"]);
    // The holder stops with a record in hand, and puts it into a tunnel that has stopped meanwhile.
    let state = format!("/proc/{}/stat", holder.pid());
    wait_until("the holder to freeze", || std::fs::read_to_string(&state).unwrap().contains(") T "));
    bastion.freeze();
    holder.signal(libc::SIGCONT);
    std::thread::sleep(Duration::from_secs(1));
    holder.signal(libc::SIGKILL);
    let on_target = || kafka().ends(&site.input)[0];
    let before = on_target();

    let successor = site.parkwatch.spawn(&["replay", "resume", &site.run_id(), "--yes", "--rate", "0"]);
    wait_until("the wait for the proxy", || successor.stderr().contains("the proxy can no longer deliver"));
    // Without a proxy, the successor would have sent the batch again within this time.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(on_target(), before);
    bastion.thaw();
    wait_until("the late record", || on_target() > before);
    assert!(on_target() < 40, "the tunnel delivered nothing before the successor went on");
    successor.wait().exits(0);
    site.assert_each_park_was_sent_once(kafka());
}

#[test]
fn a_replay_goes_on_once_its_tunnel_is_back() {
    let (mut bastion, (site, _consumer)) = (Bastion::start(), site_with_parks(200, "lease = '10s'\nproxy_wait = '1s'"));
    let holder = through(&bastion.url, &site.parkwatch).spawn(&["replay", "start", "--yes", "--rate", "50"]);
    wait_until("the canary to pass", || kafka().ends(&site.input)[0] > 20);
    bastion.close();
    std::thread::sleep(Duration::from_secs(5));
    bastion.open();
    holder.wait().exits(0);
    site.assert_each_park_was_sent_once(kafka());
}

/// A proxy on loopback that treats each connection with `serve`.
fn stand_in(serve: fn(TcpStream) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || serve(it))))
    });
    address
}

/// Reads one message, and answers it.
fn exchange(client: &mut TcpStream, answer: impl FnOnce(&[u8]) -> &'static [u8]) -> std::io::Result<Vec<u8>> {
    let mut message = vec![0; 600];
    let size = client.read(&mut message)?;
    message.truncate(size);
    client.write_all(answer(&message)).map(|()| message)
}

/// Takes the login `me` with `p@ss`, and then connects to the port that is asked for, on loopback.
fn with_login(mut client: TcpStream) -> std::io::Result<()> {
    exchange(&mut client, |hello| if hello[2..].contains(&2) { b"\x05\x02" } else { b"\x05\xff" })?;
    exchange(&mut client, |login| if login == b"\x01\x02me\x04p@ss" { b"\x01\0" } else { b"\x01\x01" })?;
    let request = exchange(&mut client, |_| b"\x05\0\0\x01\0\0\0\0\0\0")?;
    let Some(port) = request.last_chunk() else { return Ok(()) };
    let mut server = TcpStream::connect(("127.0.0.1", u16::from_be_bytes(*port)))?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    std::io::copy(&mut client, &mut server).map(drop)
}

#[test]
fn a_proxy_that_misbehaves_is_named_and_never_gone_around() {
    let hangs = stand_in(|mut client| std::io::copy(&mut client, &mut std::io::sink()).map(drop));
    let is_a_web_server =
        stand_in(|mut client| exchange(&mut client, |_| b"HTTP/1.1 400 Bad Request\r\n\r\n").map(drop));
    let forbids = stand_in(|mut client| {
        exchange(&mut client, |_| b"\x05\0")?;
        exchange(&mut client, |_| b"\x05\x02\0\x01\0\0\0\0\0\0").map(drop)
    });
    let asks_for_a_login = stand_in(with_login);
    // Both of these could be reached directly.
    let (site, server) = (Site::new(kafka(), &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let metrics = format!("http://{}/_metrics", server.local_addr().unwrap());
    std::thread::scope(|scope| {
        for (login, address, words) in [
            ("", rig().var("CLOSED_ADDRESS"), "is down"),
            ("", &hangs, "did not connect to"),
            ("", &is_a_web_server, "does not speak SOCKS5"),
            ("", &forbids, "could not connect to"),
            ("", &asks_for_a_login, "needs a login"),
            ("me:hunter2@", &asks_for_a_login, "refused the login"),
        ] {
            let (site, metrics, proxy) = (&site, &metrics, format!("socks5://{login}{address}"));
            scope.spawn(move || {
                let of_kafka = site.parkwatch.run(&["--proxy", &proxy, "parks"]);
                let of_metrics =
                    Parkwatch::new().run(&["--proxy", &proxy, "--metrics", metrics, "rollout", "--for", "0s"]);
                for outcome in [of_kafka, of_metrics] {
                    assert!(!format!("{outcome:?}").contains("hunter2"));
                    outcome.exits(3).warns(&format!("the proxy socks5://{address} {words}"));
                }
            });
        }
    });
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());

    let proxy = format!("socks5://me:p%40ss@{asks_for_a_login}");
    assert_eq!(through(&proxy, &site.parkwatch).json(&["parks"])["waiting"], 0);
    let draft = through(&proxy, &Parkwatch::new()).run(&["init", "--only", &site.dlq]).exits(0);
    assert!(!draft.prints("proxy = { env = \"PARKWATCH_PROXY\" }").stdout.contains("%40"));
}

#[test]
fn a_bad_proxy_is_refused_and_an_advertised_address_out_of_reach_suggests_one() {
    let outcome = Parkwatch::new().run(&["-b", &kafka().brokers, "--proxy", "http://me:hunter2@127.0.0.1:1", "doctor"]);
    assert!(!outcome.exits(2).warns("--proxy: a proxy is socks5://HOST:PORT").stderr.contains("hunter2"));
    Parkwatch::new().run(&["-b", rig().var("TUNNEL_BROKERS"), "doctor"]).exits(3).prints("--proxy");
    for flag in ["--proxy", "--command-config", "--metrics-header"] {
        Parkwatch::new().run(&[flag, "x", "demo"]).exits(2).warns("leave out").warns(flag);
    }
}
