//! The server's side of SPDY/3.1, as far as client-go uses it.
//!
//! A stream's headers say what it is for, but reading them takes the protocol's compression
//! dictionary. They are skipped: client-go opens a command's streams in a fixed order, and an echo
//! treats all streams alike.

use anyhow::Result;
use flate2::{Compress, Compression, FlushCompress};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::program::{Channel, Connection, Program};

// The first word of a control frame is its marker bit, the version 3 and its type.
const CONTROL: u32 = 0x8000_0000;
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const PING: u32 = 0x8003_0006;
const GO_AWAY: u32 = 0x8003_0007;
const FIN: u8 = 1;

pub(super) async fn run(connection: Connection, program: Program) -> Result<()> {
    let mut session = Session::new(connection);
    let mut streams = Vec::new();
    while let Some(event) = session.next().await? {
        let id_of = |streams: &[u32], channel| {
            streams
                .get(
                    program
                        .channels
                        .iter()
                        .position(|asked| *asked == channel)?,
                )
                .copied()
        };
        let written = match event {
            Event::Opened(stream) => {
                streams.push(stream);
                if streams.len() == program.channels.len() {
                    program.start()
                } else {
                    Vec::new()
                }
            }
            Event::Data {
                stream,
                bytes,
                last,
            } if Some(stream) == id_of(&streams, Channel::Stdin) => {
                let mut written = program.input(&bytes);
                written.extend(if last {
                    program.end_of_input()
                } else {
                    Vec::new()
                });
                written
            }
            Event::Data { .. } => continue,
        };
        for (channel, bytes) in written {
            if let Some(stream) = id_of(&streams, channel) {
                session.data(stream, &bytes, false).await?;
            }
            if channel == Channel::Outcome {
                return session.close(&streams).await;
            }
        }
    }
    Ok(())
}

/// Sends back what comes on each stream, and ends each when the client does.
pub(super) async fn echo(connection: Connection) -> Result<()> {
    let mut session = Session::new(connection);
    while let Some(event) = session.next().await? {
        if let Event::Data {
            stream,
            bytes,
            last,
        } = event
        {
            session.data(stream, &bytes, last).await?;
        }
    }
    Ok(())
}

enum Event {
    Opened(u32),
    Data {
        stream: u32,
        bytes: Vec<u8>,
        last: bool,
    },
}

struct Session {
    connection: Connection,
    /// All header blocks of a connection are one zlib stream.
    headers: Compress,
}

impl Session {
    fn new(connection: Connection) -> Self {
        Self {
            connection,
            headers: Compress::new(Compression::none(), true),
        }
    }

    /// Accepts streams and answers pings on the way. `None` is the client's goodbye.
    async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            let first = self.connection.read_u32().await?;
            let second = self.connection.read_u32().await?;
            let mut bytes = vec![0; second as usize & 0xFF_FFFF];
            self.connection.read_exact(&mut bytes).await?;
            match (first, bytes.first_chunk()) {
                (SYN_STREAM, Some(&stream)) => {
                    let mut reply = Vec::with_capacity(64);
                    reply.extend(stream);
                    let no_headers = [0; 4];
                    self.headers
                        .compress_vec(&no_headers, &mut reply, FlushCompress::Sync)?;
                    self.frame(SYN_REPLY, 0, &reply).await?;
                    return Ok(Some(Event::Opened(u32::from_be_bytes(stream))));
                }
                (PING, _) => self.frame(PING, 0, &bytes).await?,
                (GO_AWAY, _) => return Ok(None),
                (CONTROL.., _) => {}
                (stream, _) => {
                    let last = (second >> 24) as u8 & FIN != 0;
                    return Ok(Some(Event::Data {
                        stream,
                        bytes,
                        last,
                    }));
                }
            }
        }
    }

    async fn data(&mut self, stream: u32, bytes: &[u8], last: bool) -> Result<()> {
        for chunk in bytes.chunks(1 << 15) {
            self.frame(stream, 0, chunk).await?;
        }
        if last {
            self.frame(stream, FIN, &[]).await?;
        }
        Ok(())
    }

    /// Ends the streams, and leaves hanging up to the client, so that it loses nothing.
    async fn close(mut self, streams: &[u32]) -> Result<()> {
        for stream in streams {
            self.data(*stream, &[], true).await?;
        }
        while self.next().await?.is_some() {}
        Ok(())
    }

    async fn frame(&mut self, first: u32, flags: u8, bytes: &[u8]) -> Result<()> {
        let second = u32::from(flags) << 24 | bytes.len() as u32;
        self.connection
            .write_all(&[&first.to_be_bytes(), &second.to_be_bytes(), bytes].concat())
            .await?;
        Ok(self.connection.flush().await?)
    }
}
