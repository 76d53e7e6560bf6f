//! Gathers what an HTTP/2 connection writes in one turn, and sends it at once.
//!
//! `h2` flushes after nearly every frame. Over TLS each flush is a record and a system call, and for
//! a list, or an event for many watches, those are most of the cost.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// As much as TLS takes at once.
const MAX_UNSENT: usize = 64 << 10;

/// A stream whose flushes do nothing. Its [`Cork`] sends what is written to it.
pub(super) struct Corked<S>(Arc<Mutex<Outbox<S>>>);

pub(super) struct Cork<S>(Arc<Mutex<Outbox<S>>>);

struct Outbox<S> {
    stream: S,
    /// Freed whenever it is empty, since most connections are idle.
    unsent: BytesMut,
    is_flushed: bool,
}

pub(super) fn cork<S>(stream: S) -> (Corked<S>, Cork<S>) {
    let outbox = Arc::new(Mutex::new(Outbox {
        stream,
        unsent: BytesMut::new(),
        is_flushed: true,
    }));
    (Corked(outbox.clone()), Cork(outbox))
}

impl<S: AsyncWrite + Unpin> Cork<S> {
    /// Runs the future that uses the stream, and flushes whenever that has to wait.
    pub(super) async fn drive(&self, connection: impl Future) {
        let mut connection = pin!(connection);
        std::future::poll_fn(|context| {
            let has_ended = connection.as_mut().poll(context).is_ready();
            match self.0.lock().poll_flush(context) {
                Poll::Ready(Err(_)) => Poll::Ready(()),
                _ if has_ended => Poll::Ready(()),
                _ => Poll::Pending,
            }
        })
        .await;
    }
}

impl<S: AsyncWrite + Unpin> Outbox<S> {
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.unsent.advance(sent),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_flushed {
            ready!(self.poll_send(context))?;
            self.unsent = BytesMut::new();
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.is_flushed = true;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outbox = &mut *self.0.lock();
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        if outbox.unsent.len() + length > MAX_UNSENT {
            ready!(outbox.poll_send(context))?;
        }
        // A second frame is likely to be followed by more.
        let room = if outbox.unsent.len() > 1024 {
            MAX_UNSENT - outbox.unsent.len().min(MAX_UNSENT)
        } else {
            0
        };
        outbox.unsent.reserve(length.max(room));
        pieces
            .iter()
            .for_each(|piece| outbox.unsent.extend_from_slice(piece));
        outbox.is_flushed = false;
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outbox = &mut *self.0.lock();
        ready!(outbox.poll_flush(context))?;
        Pin::new(&mut outbox.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_slow_reader_gets_every_byte_in_order_and_holds_the_writer_back() {
        let (near, mut far) = duplex(1000);
        let (mut corked, cork) = cork(near);
        let sent: Vec<u8> = (0..100_000_u32).flat_map(u32::to_le_bytes).collect();
        let mut writing = pin!(cork.drive(async {
            for frame in sent.chunks(5000) {
                corked.write_all(frame).await.unwrap();
            }
            // Neither a flush nor an end is needed for the last of it to go out.
            std::future::pending::<()>().await;
        }));
        assert!(writing.as_mut().now_or_never().is_none());
        assert!(cork.0.lock().unsent.len() <= MAX_UNSENT);

        let mut received = vec![0; sent.len()];
        tokio::select! {
            () = writing => panic!("the writer ended"),
            read = far.read_exact(&mut received) => drop(read.unwrap()),
        }
        assert_eq!(received, sent);
    }
}
