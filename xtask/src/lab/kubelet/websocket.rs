//! A command over a WebSocket: each message is a channel's number and then its bytes.

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::program::{Channel, Connection, Program};

const FINAL: u8 = 0x80;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

const STDIN: u8 = Channel::Stdin as u8;
/// From `v5.channel.k8s.io` on, a message on this channel closes the one that it names.
const END_OF: u8 = 255;

pub(super) fn accept_key(key: &str) -> String {
    let salted = format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, salted.as_bytes()))
}

pub(super) async fn run(mut connection: Connection, program: Program) -> Result<()> {
    let mut written = program.start();
    loop {
        for (channel, bytes) in written {
            for chunk in bytes
                .chunks(1 << 15)
                .filter(|_| program.channels.contains(&channel))
            {
                send(&mut connection, BINARY, &[&[channel as u8], chunk].concat()).await?;
            }
            if channel == Channel::Outcome {
                let normal_closure = 1000_u16.to_be_bytes();
                send(&mut connection, CLOSE, &normal_closure).await?;
                while receive(&mut connection).await?.is_some() {}
                return Ok(());
            }
        }
        written = match receive(&mut connection).await?.as_deref() {
            None => return Ok(()),
            Some([STDIN, bytes @ ..]) => program.input(bytes),
            Some([END_OF, STDIN]) => program.end_of_input(),
            Some(_) => Vec::new(),
        };
    }
}

/// The next whole message, answering pings on the way. `None` is the client's goodbye.
async fn receive(connection: &mut Connection) -> Result<Option<Vec<u8>>> {
    let mut message = Vec::new();
    loop {
        let first = connection.read_u8().await?;
        let length = match connection.read_u8().await? & 0x7F {
            126 => connection.read_u16().await?.into(),
            127 => connection.read_u64().await?,
            length => length.into(),
        };
        ensure!(length <= 1 << 24, "a frame of {length} bytes is too long");
        let mask = connection.read_u32().await?.to_be_bytes();
        let mut bytes = vec![0; length as usize];
        connection.read_exact(&mut bytes).await?;
        bytes
            .iter_mut()
            .zip(mask.iter().cycle())
            .for_each(|(byte, mask)| *byte ^= mask);
        match first & 0x0F {
            CLOSE => return Ok(None),
            PING => send(connection, PONG, &bytes).await?,
            PONG => {}
            _ if first & FINAL == 0 => message.extend(bytes),
            _ => return Ok(Some([message, bytes].concat())),
        }
    }
}

async fn send(connection: &mut Connection, opcode: u8, bytes: &[u8]) -> Result<()> {
    let mut frame = vec![FINAL | opcode];
    match u16::try_from(bytes.len())? {
        short @ ..126 => frame.push(short as u8),
        long => frame.extend([&[126][..], &long.to_be_bytes()].concat()),
    }
    frame.extend(bytes);
    connection.write_all(&frame).await?;
    Ok(connection.flush().await?)
}
