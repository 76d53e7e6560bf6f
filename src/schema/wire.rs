//! The protobuf wire format: numbered fields that are varints, fixed-width words or bytes.

/// The bytes are not a protobuf message.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Garbled;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

impl<'a> Wire<'a> {
    pub(super) fn varint(self) -> Result<u64, Garbled> {
        match self {
            Self::Varint(value) => Ok(value),
            _ => Err(Garbled),
        }
    }

    pub(crate) fn bytes(self) -> Result<&'a [u8], Garbled> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Garbled),
        }
    }
}

/// The fields of a message, in the order written. It ends after an error.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), Garbled>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| field(&mut message).inspect_err(|_| message = &[]))
    })
}

/// The values of the fields numbered 1 to `N`; where one is repeated, the last counts.
pub(super) fn first_fields<const N: usize>(
    message: &[u8],
) -> Result<[Option<Wire<'_>>; N], Garbled> {
    let mut found = [None; N];
    for field in fields(message) {
        let (number, value) = field?;
        if let Some(slot) = found.get_mut(number as usize - 1) {
            *slot = Some(value);
        }
    }
    Ok(found)
}

/// The message with only the fields whose numbers are wanted, byte for byte.
pub(super) fn select(
    mut message: &[u8],
    is_wanted: impl Fn(u32) -> bool,
) -> Result<Vec<u8>, Garbled> {
    let mut selected = Vec::new();
    while !message.is_empty() {
        let start = message;
        if is_wanted(field(&mut message)?.0) {
            selected.extend(&start[..start.len() - message.len()]);
        }
    }
    Ok(selected)
}

/// The message in the field `number`, whose parts are joined if it is written twice.
pub(super) fn content(message: &[u8], number: u32) -> Result<Vec<u8>, Garbled> {
    let mut content = Vec::new();
    for field in fields(message) {
        let (found, value) = field?;
        if found == number {
            content.extend(value.bytes()?);
        }
    }
    Ok(content)
}

pub(super) fn varint(input: &mut &[u8]) -> Result<u64, Garbled> {
    prost::encoding::decode_varint(input).map_err(|_| Garbled)
}

fn field<'a>(input: &mut &'a [u8]) -> Result<(u32, Wire<'a>), Garbled> {
    use prost::encoding::WireType;

    let (number, wire_type) = prost::encoding::decode_key(input).map_err(|_| Garbled)?;
    let value = match wire_type {
        WireType::Varint => Wire::Varint(varint(input)?),
        WireType::SixtyFourBit => {
            let word = take(input, 8)?.try_into().map_err(|_| Garbled)?;
            Wire::Fixed64(u64::from_le_bytes(word))
        }
        WireType::LengthDelimited => {
            let length = varint(input)?;
            Wire::Bytes(take(input, length)?)
        }
        WireType::ThirtyTwoBit => take(input, 4).map(|_| Wire::Fixed32)?,
        WireType::StartGroup | WireType::EndGroup => return Err(Garbled),
    };
    Ok((number, value))
}

fn take<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8], Garbled> {
    let length = usize::try_from(length).map_err(|_| Garbled)?;
    input.split_off(..length).ok_or(Garbled)
}
