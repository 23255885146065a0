//! A blocking client that sends exactly what it is told to.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;

use crate::value::Value;
use crate::wait::PATIENCE;

/// Appends a command to `out` in its wire form.
pub fn encode(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    out.extend(format!("*{}\r\n", args.len()).bytes());
    for arg in args.iter().map(AsRef::as_ref) {
        out.extend(format!("${}\r\n", arg.len()).bytes());
        out.extend(arg);
        out.extend(b"\r\n");
    }
}

/// One connection. It sends no handshake, and gives up on a reply after [`PATIENCE`].
pub struct Client {
    input: BufReader<Box<dyn Read + Send>>,
    output: Box<dyn Write + Send>,
}

impl Client {
    /// Connects to a loopback port.
    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self::try_connect(port).expect("connect")
    }

    /// Connects to a loopback port on which nothing may listen.
    pub fn try_connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self::over(stream.try_clone()?, stream))
    }

    /// Connects to a Unix socket.
    #[track_caller]
    pub fn connect_unix(path: impl AsRef<Path>) -> Self {
        let stream = UnixStream::connect(path).expect("connect");
        stream
            .set_read_timeout(Some(PATIENCE))
            .expect("set a timeout");
        Self::over(stream.try_clone().expect("clone a socket"), stream)
    }

    fn over(input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> Self {
        Self {
            input: BufReader::new(Box::new(input)),
            output: Box::new(output),
        }
    }

    /// Switches to RESP3.
    #[track_caller]
    pub fn resp3(mut self) -> Self {
        let reply = self.run("HELLO 3");
        assert!(matches!(reply, Value::Map(_)), "HELLO 3 gave {reply:?}");
        self
    }

    /// Sends a command and returns the next reply.
    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Value {
        self.send(args);
        self.receive()
    }

    /// [`call`](Self::call), for a command whose arguments hold no spaces: `run("SET k v")`.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.call(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// [`call`](Self::call), on a connection that may break.
    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.try_send(args)?;
        self.try_receive()
    }

    /// [`call`](Self::call), returning the reply's bytes.
    #[track_caller]
    pub fn call_raw(&mut self, args: &[impl AsRef<[u8]>]) -> Vec<u8> {
        self.send(args);
        self.receive_raw()
    }

    /// Sends all the commands in one write, then reads a reply for each.
    #[track_caller]
    pub fn pipeline<A: AsRef<[u8]>>(&mut self, commands: &[impl AsRef<[A]>]) -> Vec<Value> {
        let mut bytes = Vec::new();
        for command in commands {
            encode(&mut bytes, command.as_ref());
        }
        // Reads meanwhile, since a server may stop reading until its replies are taken.
        let Self { input, output } = self;
        let replies = std::thread::scope(|scope| {
            scope.spawn(|| output.write_all(&bytes));
            let replies = commands.iter().map(|_| Value::read(input, &mut Vec::new()));
            replies.collect::<io::Result<_>>()
        });
        replies.expect("a reply to each command")
    }

    /// [`pipeline`](Self::pipeline), for commands whose arguments hold no spaces.
    #[track_caller]
    pub fn run_all(&mut self, lines: &[impl AsRef<str>]) -> Vec<Value> {
        let words = lines
            .iter()
            .map(|line| line.as_ref().split_whitespace().collect());
        self.pipeline(&words.collect::<Vec<Vec<_>>>())
    }

    /// Sends a command without waiting for its reply.
    #[track_caller]
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) {
        self.try_send(args).expect("send");
    }

    /// [`send`](Self::send), on a connection that may break.
    pub fn try_send(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode(&mut bytes, args);
        self.try_send_raw(&bytes)
    }

    /// Sends bytes as they are.
    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.try_send_raw(bytes).expect("send");
    }

    /// [`send_raw`](Self::send_raw), on a connection that may break.
    pub fn try_send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)
    }

    /// The next reply or push.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.try_receive().expect("a reply")
    }

    /// [`receive`](Self::receive), on a connection that may break.
    pub fn try_receive(&mut self) -> io::Result<Value> {
        Value::read(&mut self.input, &mut Vec::new())
    }

    /// The bytes of the next reply or push.
    #[track_caller]
    pub fn receive_raw(&mut self) -> Vec<u8> {
        let mut raw = Vec::new();
        Value::read(&mut self.input, &mut raw).expect("a reply");
        raw
    }

    /// Waits for the server to close the connection, and returns what it sent before that.
    #[track_caller]
    pub fn receive_until_closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.input.read_to_end(&mut rest) {
            assert_eq!(
                error.kind(),
                io::ErrorKind::ConnectionReset,
                "the connection stayed open"
            );
        }
        rest
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        self.info_in("everything", field)
    }

    /// One field of one section of `INFO`.
    #[track_caller]
    pub fn info_in(&mut self, section: &str, field: &str) -> String {
        let info = self.call(&["INFO", section]);
        let mut lines = info.text().lines();
        match lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':')) {
            Some(value) => value.to_owned(),
            None => panic!("INFO has no {field}"),
        }
    }
}
