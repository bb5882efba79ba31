"""Encryption for sealed memories: AES-256-GCM, encoded as URL-safe base64."""

import base64
import json
import os
import re

from wellkept.errors import Forbidden, InvalidInput

_SALT_BYTES, _NONCE_BYTES = 16, 12
_CIPHERTEXT = re.compile(r"[\w+/=.:-]{16,}", re.ASCII)


def encrypt_with_password(title: str | None, content: str, password: str) -> str:
    """Encrypt a title and content under a password."""
    salt = os.urandom(_SALT_BYTES)
    return _encode_base64(
        salt + _encrypt_text(_derive_key(password, salt), json.dumps([title, content], ensure_ascii=False))
    )


def decrypt_with_password(ciphertext: str, password: str | None) -> tuple[str | None, str]:
    if not password:
        raise Forbidden("This memory has a password. Give it, as with `wellkept get --password`.")
    data = _decode_base64(ciphertext)
    title, content = json.loads(
        _decrypt_text(_derive_key(password, data[:_SALT_BYTES]), data[_SALT_BYTES:], "The password is wrong.")
    )
    return title, content


def generate_key() -> str:
    return _encode_base64(os.urandom(32))


def encrypt_with_key(title: str | None, content: str, key: str) -> str:
    return _encode_base64(_encrypt_text(_decode_base64(key), json.dumps([title, content], ensure_ascii=False)))


def decrypt_with_key(ciphertext: str, key: str) -> tuple[str | None, str]:
    error_message = "The memory's ciphertext does not match its burn_key."
    title, content = json.loads(_decrypt_text(_decode_base64(key), _decode_base64(ciphertext), error_message))
    return title, content


def encrypt(text: str) -> tuple[str, str]:
    """Encrypt text under a new key that the store never sees. Returns the ciphertext and the key."""
    key = generate_key()
    return _encode_base64(_encrypt_text(_decode_base64(key), text)), key


def decrypt(ciphertext: str, key: str) -> str:
    return _decrypt_text(
        _decode_base64(key), _decode_base64(ciphertext), "The key is wrong. It is the part of the URL after '#'."
    )


def check_ciphertext(content: str) -> None:
    if not _CIPHERTEXT.fullmatch(content):
        raise InvalidInput("An encrypted memory's content must be ciphertext in base64. Encrypt it before you send it.")


def _derive_key(password: str, salt: bytes) -> bytes:
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    return Scrypt(salt, length=32, n=2**15, r=8, p=3).derive(password.encode())


def _encrypt_text(key: bytes, text: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, text.encode(), None)


def _decrypt_text(key: bytes, data: bytes, error_message: str) -> str:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None).decode()
    except InvalidTag, ValueError:
        raise Forbidden(error_message) from None


def _encode_base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decode_base64(text: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        raise InvalidInput("The key or ciphertext is not base64. Copy the complete value again.") from None
