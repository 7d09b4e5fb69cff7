//! A small RESP store that misbehaves on cue.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

/// What the server does with a command.
#[derive(Clone, Copy)]
pub enum Action {
    Serve,
    Send(&'static str),
    SendAndClose(&'static str),
    /// Answers a GET with the value of another key.
    Misdirect,
    /// Keeps the connection open, and never answers on it again.
    FallSilent,
    /// Closes the connection, and stops serving new ones.
    Die,
}

pub type Store = Arc<Mutex<HashMap<Vec<u8>, Vec<u8>>>>;

pub struct Server {
    pub address: String,
    state: Arc<State>,
}

struct State {
    store: Store,
    script: Box<dyn Fn(usize) -> Action + Send + Sync>,
    commands: AtomicUsize,
    connections: AtomicUsize,
    dead: AtomicBool,
}

impl Server {
    /// The `script` is given the number of commands that came before, on all connections.
    pub fn start(store: &Store, script: impl Fn(usize) -> Action + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(State {
            store: store.clone(),
            script: Box::new(script),
            commands: AtomicUsize::new(0),
            connections: AtomicUsize::new(0),
            dead: AtomicBool::new(false),
        });
        let accepting = state.clone();
        // A dead server keeps its port, or its clients might reach whoever is given it next.
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = accepting.clone();
                state.connections.fetch_add(1, SeqCst);
                thread::spawn(move || state.serve(socket));
            }
        });
        Self { address, state }
    }

    pub fn commands(&self) -> usize {
        self.state.commands.load(SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }
}

impl State {
    fn serve(&self, mut socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut input = BufReader::new(socket.try_clone()?);
        while !self.dead.load(SeqCst) {
            let command = read_command(&mut input)?;
            match (self.script)(self.commands.fetch_add(1, SeqCst)) {
                Action::Serve => socket.write_all(&self.execute(&command))?,
                Action::Send(reply) => socket.write_all(reply.as_bytes())?,
                Action::SendAndClose(reply) => return socket.write_all(reply.as_bytes()),
                Action::Misdirect => {
                    let store = self.store.lock().unwrap();
                    let (_, value) = store.iter().find(|(key, _)| **key != command[1]).unwrap();
                    socket.write_all(&bulk(value))?;
                }
                Action::FallSilent => return io::copy(&mut input, &mut io::sink()).map(drop),
                Action::Die => self.dead.store(true, SeqCst),
            }
        }
        Ok(())
    }

    fn execute(&self, command: &[Vec<u8>]) -> Vec<u8> {
        let mut store = self.store.lock().unwrap();
        match command {
            [name, key] if name == b"GET" => store.get(key).map_or(b"$-1\r\n".into(), |v| bulk(v)),
            [name, key, value] if name == b"SET" => {
                store.insert(key.clone(), value.clone());
                b"+OK\r\n".into()
            }
            _ => b"-ERR only GET and SET are served\r\n".into(),
        }
    }
}

fn bulk(value: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", value.len()).as_bytes(), value, b"\r\n"].concat()
}

fn read_command(input: &mut BufReader<TcpStream>) -> io::Result<Vec<Vec<u8>>> {
    (0..read_length(input, '*')?)
        .map(|_| {
            let mut arg = vec![0; read_length(input, '$')?];
            input.read_exact(&mut arg)?;
            input.read_exact(&mut [0; 2])?;
            Ok(arg)
        })
        .collect()
}

fn read_length(input: &mut impl BufRead, kind: char) -> io::Result<usize> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    line.strip_prefix(kind)
        .and_then(|digits| digits.trim_end().parse().ok())
        .ok_or(io::ErrorKind::InvalidData.into())
}
