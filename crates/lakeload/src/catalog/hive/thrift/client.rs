//! Calls to a metastore: connections, time-outs, retries and the choice of server.

use std::io::{self, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use thrift::protocol::TMessageType;

use super::wire::{Message, Struct};
use crate::catalog::address::{Patience, one_line};
use crate::error::{Error, Result};

/// An exception that a method declares.
#[derive(Debug)]
pub(super) struct Thrown {
    /// Its number in the method's `throws` list.
    pub id: i16,
    pub message: String,
}

/// A reply, whose field 0 is the method's result.
pub(super) type Answer = Result<Struct, Thrown>;

#[derive(Debug)]
pub(super) struct Client {
    /// `host:port`
    servers: Vec<String>,
    patience: Patience,
    /// The server to try first.
    preferred: AtomicUsize,
    /// With the process that opened it: a forked child must not use its parent's connection.
    idle: Mutex<Option<(u32, Connection)>>,
}

#[derive(Debug)]
struct Connection {
    socket: BufReader<TcpStream>,
    /// Why the socket last failed. The Thrift library does not keep the cause.
    failure: Option<io::ErrorKind>,
}

impl io::Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.socket.read(buffer)).inspect_err(|error| self.failure = Some(error.kind()))
    }
}

/// Why an attempt got no answer.
enum Lost {
    TimedOut,
    Broken(String),
}

impl Connection {
    fn open(server: &str, patience: Patience) -> io::Result<Self> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for address in server.to_socket_addrs()? {
            socket = socket
                .or_else(|_| TcpStream::connect_timeout(&address, patience.connect_timeout()));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience.timeout))?;
        socket.set_write_timeout(Some(patience.timeout))?;
        Ok(Self {
            socket: BufReader::new(socket),
            failure: None,
        })
    }

    fn exchange(&mut self, call: &Message) -> Result<Message, Lost> {
        let reply = call.to_bytes().and_then(|bytes| {
            self.socket.get_mut().write_all(&bytes)?;
            Message::read(&mut *self)
        });
        match (reply, self.failure) {
            (Ok(reply), _) if reply.method == call.method => Ok(reply),
            (_, Some(io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)) => Err(Lost::TimedOut),
            (Err(thrift::Error::Transport(_)), _) => Err(Lost::Broken(
                "the server closed the connection; if it always does, it may want Kerberos, TLS or \
                 framed Thrift, which lakeload does not speak".into(),
            )),
            _ => Err(Lost::Broken("the answer is not a Hive Metastore's; check the port".into())),
        }
    }
}

impl Client {
    pub(super) fn new(servers: Vec<String>, patience: Patience) -> Self {
        Self {
            servers,
            patience,
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
        }
    }

    pub(super) fn address(&self) -> String {
        format!("thrift://{}", self.servers.join(","))
    }

    pub(super) fn error(&self, doing: &str, reason: &str) -> Error {
        Error::unavailable(format!(
            "catalog {}: {doing} failed: {}",
            self.address(),
            one_line(reason)
        ))
    }

    /// Calls `method`, on the next server after each failure. Every call must bear repeating.
    pub(super) fn call(&self, method: &str, arguments: Struct) -> Result<Answer> {
        let call = Message {
            kind: TMessageType::Call,
            method: method.into(),
            body: arguments,
        };
        let round = || {
            let mut reply = self.attempt(&call);
            for _ in 1..self.servers.len() {
                reply = reply.or_else(|_| self.attempt(&call));
            }
            reply
        };
        let reply = match self.patience.retry(round, is_worth_repeating) {
            Ok(reply) => reply,
            Err(Lost::Broken(reason)) => return Err(self.error(method, &reason)),
            Err(Lost::TimedOut) => {
                let seconds = self.patience.timeout.as_secs();
                let reason = format!("no answer came in {seconds}s; ?timeout= allows longer");
                return Err(self.error(method, &reason));
            }
        };
        if reply.kind != TMessageType::Reply {
            return Err(self.error(method, &reply.body.text(1)));
        }
        Ok(thrown(&reply).map_or(Ok(reply.body), Err))
    }

    /// As [`call`](Self::call), where any exception is a failure.
    pub(super) fn expect(&self, method: &str, arguments: Struct) -> Result<Struct> {
        (self.call(method, arguments)?).map_err(|thrown| self.error(method, &thrown.message))
    }

    /// Closes the connection, and with it ends the settings that were made on it.
    pub(super) fn disconnect(&self) {
        *self.idle.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn attempt(&self, call: &Message) -> Result<Message, Lost> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let (process, first) = (std::process::id(), self.preferred.load(Relaxed));
        let kept = idle().take().filter(|(owner, _)| *owner == process);
        let connection = kept
            .map(|(_, connection)| Ok(connection))
            .unwrap_or_else(|| {
                Connection::open(&self.servers[first], self.patience)
                    .map_err(|error| Lost::Broken(format!("cannot connect: {error}")))
            });
        let reply = connection.and_then(|mut connection| {
            let reply = connection.exchange(call)?;
            *idle() = Some((process, connection));
            Ok(reply)
        });
        if reply.is_err() {
            self.preferred
                .store((first + 1) % self.servers.len(), Relaxed);
        }
        reply
    }
}

fn thrown(reply: &Message) -> Option<Thrown> {
    let (id, _) = reply.body.first().filter(|(id, _)| *id != 0)?;
    Some(Thrown {
        id,
        message: reply.body.child(id).text(1),
    })
}

/// A broken connection is, and so is a clash or a break in the metastore's own database.
fn is_worth_repeating(reply: &Result<Message, Lost>) -> bool {
    const PASSING: [&str; 4] = ["JDO", "SQL", "Nucleus", "Insert of object"];
    match reply {
        Ok(reply) => thrown(reply)
            .is_some_and(|thrown| PASSING.iter().any(|sign| thrown.message.contains(sign))),
        Err(lost) => matches!(lost, Lost::Broken(_)),
    }
}
