"""Parses the request line and the headers (RFC 9112), a byte at a time.

Functions here return 0 to go on, ``text.OK`` at the end of the head, or the status of a request
that cannot be read any further.
"""

from hw.sequencer import u32
from shell.manage import text
from shell.manage.board import record
from shell.manage.request import Phase, Request, Seen
from shell.manage.words import Word, absorb, digest_of, recognise
from shell.record import RECORD, word_of

LF, CR, SPACE = b"\n\r "
_LOWER_CASE = 0x20
_NO_INDEX = 2047


def take_head(request: Request, byte: int) -> int:
    if not request.left:
        return text.URI_TOO_LONG if request.phase <= Phase.VERSION else text.HEADERS_TOO_LARGE
    request.left -= 1
    if request.phase == Phase.IGNORED:
        if byte == LF:
            request.phase = Phase.NAME
        return 0

    if request.phase == Phase.NAME:
        if byte == ord(":"):
            return _end_word(request) if request.size else text.BAD_REQUEST
        if byte <= SPACE:
            # Space before a colon, and a folded line, are refused (sections 5.1 and 5.2).
            if request.size:
                return text.BAD_REQUEST
            return 0 if byte == CR else text.OK if byte == LF else text.BAD_REQUEST
    if byte > SPACE:
        _extend_word(request, byte)
        return 0

    if request.size and _end_word(request):
        return text.BAD_REQUEST
    if byte == LF and request.phase != Phase.METHOD:
        if request.phase <= Phase.LENGTH:
            return text.BAD_REQUEST
        request.phase = Phase.NAME
    return 0


def _extend_word(request: Request, byte: int) -> None:
    request.size += 1
    phase = request.phase
    if phase == Phase.SECRET:
        # The same instructions run whatever the bytes are. Past the secret's end this reads other
        # words, to no effect: the size is then wrong.
        request.word = u32(request.word << 8) | byte
        if not request.size % 4:
            request.mismatch |= request.word ^ record[word_of("secret") - 1 + request.size // 4]
        return
    if phase == Phase.AUTHORITY and byte == ord("/"):
        request.word = 0
        request.phase = Phase.PATH
    elif byte == ord("?") and phase in (Phase.PATH, Phase.INDEX):
        request.phase = Phase.QUERY
        return
    elif phase == Phase.QUERY:
        return
    elif phase in (Phase.INDEX, Phase.LENGTH):
        request.add_digit(byte)
        if phase == Phase.INDEX:
            request.register = request.word
        return
    elif phase >= Phase.NAME:
        byte |= _LOWER_CASE

    request.word = absorb(request.word, byte)
    if request.phase == Phase.PATH:
        if request.word == digest_of("/role/registers/"):
            request.path = Word.REGISTERS
            request.register = _NO_INDEX
            request.word = 0
            request.phase = Phase.INDEX
        elif request.word == digest_of("http://"):
            request.phase = Phase.AUTHORITY
    elif phase == Phase.VERSION and request.word == digest_of("HTTP/"):
        request.seen |= Seen.PROTOCOL


def _end_word(request: Request) -> int:
    word = recognise(request.word)
    phase = request.phase
    following = Phase.IGNORED
    if phase == Phase.METHOD:
        request.method = word
        following = Phase.PATH
    elif phase <= Phase.INDEX:
        if request.path != Word.REGISTERS:
            request.path = word
        following = Phase.VERSION
    elif phase == Phase.VERSION:
        if not request.seen & Seen.PROTOCOL:
            return text.BAD_REQUEST
        if word not in (Word.HTTP_1_0, Word.HTTP_1_1):
            request.refusal = text.BAD_VERSION
        following = Phase.LINE_END
    elif phase == Phase.NAME:
        following = _value_of(word)
    elif phase == Phase.LENGTH:
        if request.seen & Seen.LENGTH:
            return text.BAD_REQUEST
        request.seen |= Seen.LENGTH
        request.number = request.word
        following = Phase.LINE_END
    elif phase == Phase.SCHEME:
        request.mismatch |= word ^ Word.BEARER
        following = Phase.SECRET
    elif phase == Phase.SECRET:
        request.mismatch |= request.size ^ RECORD.fields["secret"].size
        request.seen |= Seen.SECRET
        following = Phase.SCHEME
    elif phase == Phase.EXPECTATION:
        request.seen |= Seen.EXPECTATION
        if word != Word.CONTINUE:
            request.refusal = text.EXPECTATION_FAILED
    elif phase == Phase.CODING:
        request.refusal = text.LENGTH_REQUIRED if word == Word.CHUNKED else text.NOT_IMPLEMENTED
    else:
        return text.BAD_REQUEST
    request.phase = following
    request.word = request.size = 0
    return 0


def _value_of(name: int) -> int:
    if name == Word.AUTHORIZATION:
        return Phase.SCHEME
    if name == Word.CONTENT_LENGTH:
        return Phase.LENGTH
    if name == Word.EXPECT:
        return Phase.EXPECTATION
    if name == Word.TRANSFER_ENCODING:
        return Phase.CODING
    return Phase.IGNORED
