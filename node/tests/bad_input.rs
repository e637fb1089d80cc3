//! What no driver would send, on each of a node's ports. It gets a clear error, and the node goes on.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use gyre_node::{Config, Server};
use tempfile::TempDir;

const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const QUERY: u8 = 0x07;
const RESULT: u8 = 0x08;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0A;
const REGISTER: u8 = 0x0B;
const BATCH: u8 = 0x0D;
const ONE: [u8; 2] = [0, 1];

struct Node {
    server: Option<Server>,
    _dir: TempDir,
}

impl Node {
    /// With one row in `shop.orders`.
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let server = Server::start(Config {
            dir: dir.path().into(),
            cql_port: Some(0),
            http_port: Some(0),
            link_port: Some(0),
            memory: Config::LEAST_MEMORY,
            threads: NonZeroUsize::new(1),
            ..Config::default()
        });
        let server = server.unwrap();
        while server.ready().now_or_never().transpose().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(5));
        }
        let node = Self { server: Some(server), _dir: dir };
        let mut session = node.session("");
        for statement in [
            "CREATE KEYSPACE shop",
            "CREATE TABLE shop.orders (id int, at timestamp, tags frozen<map<text, decimal>>, PRIMARY KEY (id, at))",
            "INSERT INTO shop.orders (id, at) VALUES (1, 2)",
        ] {
            assert_eq!(session.call(0, QUERY, &query(statement)).0, RESULT);
        }
        node
    }

    fn addresses(&self) -> gyre_node::Addresses {
        self.server.as_ref().unwrap().addresses()
    }

    fn session(&self, compression: &str) -> Session {
        let mut session = Session(connect(self.addresses().cql));
        let options = [&[0, 1][..], &string("COMPRESSION"), &string(compression)].concat();
        assert_eq!(session.call(0, STARTUP, &options).0, 0x02);
        session
    }

    /// The status and the body.
    fn http(&self, head: &str, body: &[u8]) -> (u16, String) {
        let mut socket = connect(self.addresses().http);
        let length = if head.contains("Content-Length") {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        socket
            .write_all(&[format!("{head}\r\nConnection: close\r\n{length}\r\n").as_bytes(), body].concat())
            .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn check_that_it_serves(&self) {
        let body = br#"{"query": "SELECT id FROM shop.orders WHERE id = 1 AND at = 2"}"#;
        let (status, rows) = self.http("POST /v1/query HTTP/1.1\r\nHost: localhost", body);
        assert!(status == 200 && rows.contains(r#"[{"id":1}]"#), "{rows}");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.server.take().unwrap().stop();
    }
}

struct Session(TcpStream);

impl Session {
    fn call(&mut self, flags: u8, opcode: u8, body: &[u8]) -> (u8, Vec<u8>) {
        self.0.write_all(&[&[4, flags, 0, 7, opcode][..], &bytes(body)].concat()).unwrap();
        self.receive()
    }

    fn receive(&mut self) -> (u8, Vec<u8>) {
        let mut header = [0; 9];
        self.0.read_exact(&mut header).expect("every request is answered");
        let mut body = vec![0; u32::from_be_bytes(*header.last_chunk().unwrap()) as usize];
        self.0.read_exact(&mut body).unwrap();
        (header[4], body)
    }
}

fn connect(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    socket
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn bytes(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn query(text: &str) -> Vec<u8> {
    [&bytes(text.as_bytes())[..], &ONE, &[0]].concat()
}

fn garble(dice: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..dice.u8(1..4) {
        let at = dice.usize(..bytes.len());
        bytes[at] = [0, 0x7F, 0x80, 0xFF, dice.u8(..)][dice.usize(..5)];
    }
    bytes.truncate(if dice.u8(..8) == 0 { dice.usize(..bytes.len()) } else { usize::MAX });
    bytes
}

fn says((opcode, body): (u8, Vec<u8>), code: u32, words: &str) {
    let message = String::from_utf8_lossy(&body[6..]);
    assert!(opcode == ERROR && body[..4] == code.to_be_bytes() && message.contains(words), "{message}");
}

#[test]
fn every_garbled_request_is_answered() {
    let (node, dice) = (Node::start(), &mut Rng::with_seed(1));
    let mut session = node.session("");
    let mut prepare = |text: &str| session.call(0, PREPARE, &bytes(text.as_bytes())).1[4..22].to_vec();
    let insert = prepare("INSERT INTO shop.orders (id, at, tags) VALUES (7, ?, ?) USING TTL ?");
    let select = prepare("SELECT * FROM shop.orders WHERE id = 7 AND at > ? LIMIT ?");
    let map = [&[0, 0, 0, 1][..], &bytes(b"key"), &bytes(&[0, 0, 0, 2, 99])].concat();
    let values = [&[0, 3][..], &bytes(&[1; 8]), &bytes(&map), &bytes(&[0, 0, 9, 9])].concat();
    let bounds = [&[0, 2][..], &bytes(&[0; 8]), &bytes(&[0, 0, 0, 50])].concat();
    let requests = [
        (EXECUTE, [&insert[..], &ONE, &[0x21], &values, &[0, 5, 0, 0, 0, 0, 0, 0]].concat()),
        (EXECUTE, [&select[..], &ONE, &[0x05], &bounds, &[0, 0, 0, 1]].concat()),
        (BATCH, [&[1, 0, 1, 1][..], &insert, &values, &ONE, &[0]].concat()),
        (
            QUERY,
            query(
                "SELECT writetime(tags), tags FROM shop.orders WHERE id IN (7, 8) AND (at) >= ('2020-01-01')",
            ),
        ),
        (REGISTER, [&[0, 1][..], &string("STATUS_CHANGE")].concat()),
    ];
    for (opcode, body) in &requests {
        let (answer, message) = session.call(0, *opcode, body);
        assert_ne!(answer, ERROR, "{}", String::from_utf8_lossy(&message));
        let refused = (0..1500).filter(|_| session.call(0, *opcode, &garble(dice, body)).0 == ERROR).count();
        assert!(refused > 500, "{refused}");
    }
    let packed = [
        (
            "lz4",
            [&(requests[3].1.len() as u32).to_be_bytes()[..], &lz4_flex::block::compress(&requests[3].1)]
                .concat(),
        ),
        ("snappy", snap::raw::Encoder::new().compress_vec(&requests[3].1).unwrap()),
    ];
    for (name, body) in packed {
        let mut session = node.session(name);
        assert_eq!(session.call(1, QUERY, &body).0, RESULT);
        (0..1000).for_each(|_| drop(session.call(1, QUERY, &garble(dice, &body))));
    }
    node.check_that_it_serves();
}

#[test]
fn a_request_that_is_too_large_is_refused_and_its_connection_lives_on() {
    let node = Node::start();
    let mut session = node.session("lz4");
    says(session.call(0, QUERY, &vec![0; 5 << 20]), 0x2200, "this node takes at most");
    says(session.call(1, QUERY, &[0x7F, 0xFF, 0xFF, 0xFF, 0]), 0x2200, "this node takes at most");
    says(session.call(0, 0x55, &[]), 0x000A, "opcode 0x55");
    assert_eq!(session.call(0, QUERY, &query("SELECT * FROM shop.orders")).0, RESULT);

    let mut newer = Session(connect(node.addresses().cql));
    newer.0.write_all(&[0x42, 0, 0, 0, 5, 0, 0, 0, 0]).unwrap();
    says(newer.receive(), 0x000A, "Invalid or unsupported protocol version (66)");
}

#[test]
fn the_link_port_drops_a_stranger() {
    let (node, dice) = (Node::start(), &mut Rng::with_seed(2));
    for round in 0..200 {
        let noise: Vec<u8> = (0..dice.usize(..200)).map(|_| [0, 1, dice.u8(..)][dice.usize(..3)]).collect();
        let framed = [&(noise.len() as u32 + 1).to_le_bytes()[..], &[1], &noise].concat();
        let mut socket = connect(node.addresses().link);
        socket.write_all(if round == 0 { b"GET / HTTP/1.1\r\n\r\n" } else { &framed }).unwrap();
        let _ = socket.shutdown(Shutdown::Write);
        let closed = socket.read_to_end(&mut Vec::new());
        assert!(
            closed.is_ok() || closed.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
        );
    }
    node.check_that_it_serves();
}

#[test]
fn http_names_what_is_wrong() {
    let node = Node::start();
    let post = "POST /v1/query HTTP/1.1\r\nHost: 127.0.0.1:9080";
    let many = format!(r#"{{"query": "", "params": [{}0]}}"#, "0,".repeat(500_000));
    let deep = format!(r#"{{"query": "", "params": {}}}"#, "[".repeat(5000));
    let cases = [
        (format!("{post}\r\nContent-Type: application/json"), "SELECT 1", 400, "not the JSON"),
        (post.into(), "SELECT * FORM shop.orders", 400, "line 1, column 10"),
        (post.into(), r#"{"query": "x", "consistancy": "ALL"}"#, 400, "consistancy"),
        (post.into(), r#"{"query": "SELECT * FROM shop.orders", "page_state": "00"}"#, 400, "pag"),
        (
            post.into(),
            r#"{"query": "SELECT * FROM shop.orders WHERE id = ?", "params": [1.5]}"#,
            400,
            "bad value for id",
        ),
        (post.into(), &deep, 400, "recursion limit"),
        (post.into(), &many, 413, "--memory"),
        (format!("{post}\r\nContent-Length: 999999999"), "", 413, "bytes that this node allows"),
        (format!("{post}\r\nOrigin: https://example.com"), "", 403, "web pages"),
        ("GET /v1/cluster HTTP/1.1\r\nHost: example.com:9080".into(), "", 403, "web pages"),
        ("GET /v1/query HTTP/1.1\r\nHost: localhost".into(), "", 405, "GET"),
        ("GET /v1/tasks/99 HTTP/1.1\r\nHost: localhost".into(), "", 404, "no task 99"),
    ];
    for (head, body, status, words) in cases {
        let answer = node.http(&head, body.as_bytes());
        assert!(answer.0 == status && answer.1.contains(words), "{head}: {answer:?}");
    }
    node.check_that_it_serves();
}
