//! When `recipe get` and `set` go on to another seat, shown against scripted seats.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::{Cluster, Finished, PATIENCE, Process, SEATS, tls_provider, wait_until};

const HANG_UP: &str = "";
const OK: &str = "+OK\r\n";
/// How an active seat introduces itself, under a protocol with a total order and under one without.
const ORDERED: &str = "*5\r\n:1\r\n:1\r\n:0\r\n:1000\r\n+\r\n";
const UNORDERED: &str = "*5\r\n:0\r\n:1\r\n:0\r\n:1000\r\n+\r\n";

/// Runs a command against seats that give these replies, in order of arrival. Also returns the
/// session and the number of each copy that could have run.
fn run_against(hello: &str, replies: &[&str], line: &str) -> (Finished, Vec<String>) {
    let cluster = Cluster::initialised();
    let tls = trusted_server(&cluster);
    let listeners = SEATS.map(|seat| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, cluster.client_port(seat))).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    });
    let words: Vec<_> = line.split(' ').collect();
    let mut client = Process::spawn(cluster.client_command(words[0]).args(&words[1..]));
    let (mut sent, mut replies) = (Vec::new(), replies.iter().copied());
    wait_until("the command to end", || {
        for (stream, _) in listeners.iter().flat_map(TcpListener::accept) {
            _ = answer(stream, &tls, hello, &mut replies, &mut sent);
        }
        !client.is_running()
    });
    (client.finish(), sent)
}

/// Replaces the authority that the cluster's clients trust with one of the test's own.
fn trusted_server(cluster: &Cluster) -> Arc<ServerConfig> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(cluster.directory.join("client/ca.pem"), identity.cert.pem()).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], key.into());
    Arc::new(config.unwrap())
}

/// Plays a seat for one connection.
fn answer(
    stream: TcpStream,
    tls: &Arc<ServerConfig>,
    hello: &str,
    replies: &mut dyn Iterator<Item = &str>,
    sent: &mut Vec<String>,
) -> std::io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(tls)).unwrap(), stream);
    let (mut bytes, mut session) = ([0; 256], String::new());
    // What is sent at once is small enough to arrive in one TLS record.
    while let length @ 1.. = stream.read(&mut bytes)? {
        let words: Vec<_> = str::from_utf8(&bytes[..length]).unwrap().lines().collect();
        let mut reply = String::new();
        if words[2] == "RECIPE.NUMBER" {
            (session, reply) = (format!("{} {}", words[4], words[6]), ":0\r\n".into());
        }
        let scripted = match words[2] {
            "RECIPE.HELLO" => hello,
            "RECIPE.OPEN" => "+session\r\n",
            _ if session.starts_with('-') && words.contains(&"SET") => "-NOSESSION\r\n",
            _ => {
                sent.push(session.clone());
                replies.next().unwrap()
            }
        };
        stream.write_all((reply + scripted).as_bytes())?;
        stream.flush()?;
        if scripted == HANG_UP {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_write_is_sent_again_after_tryagain() {
    for hello in [ORDERED, UNORDERED] {
        let (finished, sent) = run_against(hello, &["-TRYAGAIN not now\r\n", OK], "set key value");
        assert_eq!((finished.succeeds().as_str(), sent.len()), ("OK\n", 2));
    }
}

#[test]
fn a_write_with_an_unknown_outcome_is_sent_again_only_under_its_number() {
    for first in ["-UNKNOWN who can say\r\n", HANG_UP] {
        let (finished, sent) = run_against(UNORDERED, &[first, OK], "set key value");
        finished.fails_with("may or may not take effect");
        assert_eq!(sent.len(), 1);
        let (finished, sent) = run_against(ORDERED, &[first, OK], "set key value");
        assert_eq!(finished.succeeds(), "OK\n");
        assert_eq!(sent, ["session 0"; 2]);
    }
}

#[test]
fn an_evicted_write_is_unknown_only_if_an_earlier_copy_may_have_run() {
    for second in ["-NOSESSION\r\n", "-NOREPLY\r\n", "-NOPERM\r\n", "-ERR unknown command\r\n"] {
        let (finished, sent) = run_against(ORDERED, &[HANG_UP, second, OK], "set key value");
        finished.fails_with("may or may not take effect");
        assert_eq!(sent.len(), 2);
    }
    assert_eq!(run_against(ORDERED, &["-NOSESSION\r\n", OK], "set key value").0.succeeds(), "OK\n");
}

#[test]
fn a_read_is_sent_again_after_a_lost_connection() {
    for hello in [ORDERED, UNORDERED] {
        let (finished, sent) = run_against(hello, &[HANG_UP, "$1\r\nv\r\n"], "get key");
        assert_eq!((finished.succeeds().as_str(), sent.len()), ("v\n", 2));
    }
}

#[test]
fn a_refusal_is_final() {
    let (finished, sent) = run_against(ORDERED, &["-OOM full\r\n", OK], "set key value");
    finished.fails_with("OOM full");
    assert_eq!(sent.len(), 1);
}
