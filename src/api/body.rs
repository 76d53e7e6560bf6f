//! The one body type: bytes in hand, or a stream that is never buffered on its way through.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use flate2::Compression;
use flate2::write::{GzDecoder, GzEncoder};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http_body::{Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};

use super::ApiError;

/// Dropping a body cancels the request that feeds it. An error in mid-stream resets the client's
/// stream, so that half a list is never taken for a whole one.
#[derive(Debug)]
pub(crate) enum Body {
    Whole(Full<Bytes>),
    Streamed(UnsyncBoxBody<Bytes, ApiError>),
}

/// In a response's extensions, says that its body is worth compressing and its client accepts gzip.
#[derive(Clone, Copy)]
pub(crate) struct Compressible;

impl Body {
    pub(crate) fn empty() -> Self {
        Self::Whole(Full::default())
    }

    pub(crate) fn wrap(
        body: impl http_body::Body<Data = Bytes, Error = ApiError> + Send + 'static,
    ) -> Self {
        Self::Streamed(body.boxed_unsync())
    }

    /// Each chunk is sent as soon as the stream yields it.
    pub(crate) fn from_stream(
        chunks: impl Stream<Item = Result<Bytes, ApiError>> + Send + 'static,
    ) -> Self {
        Self::wrap(StreamBody::new(chunks.map_ok(Frame::data)))
    }

    /// The next piece, or `None` at the end. Safe to cancel.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        while let Some(frame) = self.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The whole body, or `None` as soon as it passes `limit`.
    pub(crate) async fn read_up_to(&mut self, limit: usize) -> Result<Option<Bytes>, ApiError> {
        let mut whole = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if whole.len() + chunk.len() > limit {
                return Ok(None);
            }
            if whole.is_empty() && http_body::Body::is_end_stream(self) {
                return Ok(Some(chunk));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(Some(whole.freeze()))
    }

    /// A member's whole reply, which may not pass `limit`.
    pub(crate) async fn read(mut self, limit: usize) -> Result<Bytes, ApiError> {
        self.read_up_to(limit)
            .await?
            .ok_or_else(|| ApiError::broken_reply(format!("it is larger than {limit} bytes")))
    }

    /// For a reply that is of use only whole: waits for its first large piece, and passes the rest
    /// on in such pieces too. API servers send a list a few kilobytes at a time.
    pub(crate) async fn gathered(mut self) -> Self {
        let first = match self.large_piece().await {
            Ok((whole, true)) => return whole.into(),
            first => first.map(|(piece, _)| piece),
        };
        let rest = stream::try_unfold(first.is_ok().then_some(self), |body| async move {
            let Some(mut body) = body else {
                return Ok(None);
            };
            let (piece, is_last) = body.large_piece().await?;
            Ok(Some((piece, (!is_last).then_some(body))))
        });
        Self::from_stream(stream::iter([first]).chain(rest))
    }

    /// With whether it is the last.
    async fn large_piece(&mut self) -> Result<(Bytes, bool), ApiError> {
        const LARGE: usize = 60 << 10;
        let (mut chunks, mut length, mut is_last) = (Vec::new(), 0, false);
        while length < LARGE && !is_last {
            let chunk = self.chunk().await?;
            is_last = chunk.is_none();
            length += chunk.as_ref().map_or(0, Bytes::len);
            chunks.extend(chunk);
        }
        let piece = match chunks.as_mut_slice() {
            [only] => std::mem::take(only),
            several => several.concat().into(),
        };
        Ok((piece, is_last))
    }

    /// As gzip. Not for watches, as it holds bytes back.
    pub(crate) fn deflated(self) -> Self {
        /// Level 1 builds no Huffman tables, and so makes a list much longer than an API server does.
        const LEVEL: Compression = Compression::new(2);
        let start = Some((self, GzEncoder::new(Vec::new(), LEVEL)));
        Self::from_stream(stream::try_unfold(start, |state| async move {
            let Some((mut body, mut encoder)) = state else {
                return Ok(None);
            };
            while encoder.get_ref().is_empty() {
                let Some(chunk) = body.chunk().await? else {
                    let last = encoder.finish().map_err(ApiError::internal)?;
                    return Ok(Some((last.into(), None)));
                };
                encoder.write_all(&chunk).map_err(ApiError::internal)?;
            }
            let packed = std::mem::take(encoder.get_mut());
            Ok(Some((packed.into(), Some((body, encoder)))))
        }))
    }

    /// Inflates gzip piece by piece, so that memory stays flat however far it expands.
    pub(crate) fn inflated(self) -> Self {
        /// Deflate expands at most about 1000 times.
        const STEP: usize = 4096;
        let start = (self, Bytes::new(), GzDecoder::new(Vec::new()));
        Self::from_stream(stream::try_unfold(Some(start), |state| async move {
            let Some((mut body, mut pending, mut decoder)) = state else {
                return Ok(None);
            };
            if pending.is_empty() {
                let Some(chunk) = body.chunk().await? else {
                    let last = decoder.finish().map_err(ApiError::broken_reply)?;
                    return Ok(Some((last.into(), None)));
                };
                pending = chunk;
            }
            let step = pending.split_to(pending.len().min(STEP));
            decoder
                .write_all(&step)
                .and_then(|()| decoder.flush())
                .map_err(ApiError::broken_reply)?;
            let inflated = std::mem::take(decoder.get_mut());
            Ok(Some((inflated.into(), Some((body, pending, decoder)))))
        }))
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self::Whole(Full::new(bytes.into()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = ApiError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ApiError>>> {
        match self.get_mut() {
            Self::Whole(body) => Pin::new(body)
                .poll_frame(context)
                .map_err(|never| match never {}),
            Self::Streamed(body) => Pin::new(body).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(body) => body.is_end_stream(),
            Self::Streamed(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(body) => body.size_hint(),
            Self::Streamed(body) => body.size_hint(),
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn gzip(plain: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    }

    #[tokio::test]
    async fn a_gathered_body_keeps_its_bytes_and_its_failure() {
        let body = |count: u8, end: Option<ApiError>| {
            let chunks = (0..count).map(|byte| Ok(vec![byte; 5000].into()));
            Body::from_stream(stream::iter(chunks.chain(end.map(Err))))
        };
        for count in [0, 1, 13, 40] {
            let want = body(count, None).read(usize::MAX).await.unwrap();
            assert_eq!(
                body(count, None)
                    .gathered()
                    .await
                    .read(usize::MAX)
                    .await
                    .unwrap(),
                want
            );
            let broken = body(count, Some(ApiError::broken_reply("cut")))
                .gathered()
                .await;
            assert!(broken.read(usize::MAX).await.is_err());
        }
    }

    #[tokio::test]
    async fn gzip_inflates_whole_and_is_refused_cut_or_past_the_limit() {
        let plain: Vec<u8> = (0..200_000u32).flat_map(u32::to_le_bytes).collect();
        let packed = gzip(&plain);
        let inflated = |bytes: &[u8]| Body::from(bytes.to_vec()).inflated();
        assert_eq!(inflated(&packed).read(plain.len()).await.unwrap(), plain);
        assert!(inflated(&packed).read(plain.len() - 1).await.is_err());
        assert!(
            inflated(&packed[..packed.len() - 4])
                .read(plain.len())
                .await
                .is_err()
        );
    }
}
