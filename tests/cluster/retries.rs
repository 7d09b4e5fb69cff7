//! When `recipe get` and `set` go on to another seat, shown against scripted seats.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::{Cluster, Finished, PATIENCE, Process, SEATS, tls_provider, wait_until};

const HANG_UP: &str = "";

/// Runs a command against seats that give these replies, in order of arrival. Also returns how
/// often the command was sent.
fn run_against(replies: [&str; 2], line: &str) -> (Finished, usize) {
    let cluster = Cluster::initialised();
    let tls = trusted_server(&cluster);
    let listeners = SEATS.map(|seat| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, cluster.client_port(seat))).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    });
    let words: Vec<_> = line.split(' ').collect();
    let mut client = Process::spawn(cluster.client_command(words[0]).args(&words[1..]));
    let mut sent = 0;
    wait_until("the command to end", || {
        for (stream, _) in listeners.iter().flat_map(TcpListener::accept) {
            sent += usize::from(answer(stream, &tls, replies[sent]).is_ok());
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

fn answer(stream: TcpStream, tls: &Arc<ServerConfig>, reply: &str) -> std::io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(tls)).unwrap(), stream);
    // Each command is small enough to arrive in one TLS record.
    for reply in ["+PONG\r\n", reply] {
        if stream.read(&mut [0; 256])? == 0 {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
        stream.write_all(reply.as_bytes())?;
    }
    stream.flush()
}

#[test]
fn a_write_is_sent_again_after_tryagain() {
    let (finished, sent) = run_against(["-TRYAGAIN not now\r\n", "+OK\r\n"], "set key value");
    assert_eq!((finished.succeeds().as_str(), sent), ("OK\n", 2));
}

#[test]
fn a_write_with_an_unknown_outcome_is_never_sent_again() {
    for first in ["-UNKNOWN who can say\r\n", HANG_UP] {
        let (finished, sent) = run_against([first, "+OK\r\n"], "set key value");
        finished.fails_with("may or may not take effect");
        assert_eq!(sent, 1);
    }
}

#[test]
fn a_read_is_sent_again_after_a_lost_connection() {
    let (finished, sent) = run_against([HANG_UP, "$1\r\nv\r\n"], "get key");
    assert_eq!((finished.succeeds().as_str(), sent), ("v\n", 2));
}

#[test]
fn a_refusal_is_final() {
    let (finished, sent) = run_against(["-OOM full\r\n", "+OK\r\n"], "set key value");
    finished.fails_with("OOM full");
    assert_eq!(sent, 1);
}
