"""Checks that a reader has the key of a client-encrypted memory, without either side revealing its secret.

A burn-after-read memory must not be erased for a wrong key. The server must not see the key, and the reader must
not get the ciphertext before the erasure. So the reader sends the two blocks that AES-GCM needs to verify its tag
(NIST SP 800-38D): the hash subkey AES(key, 0) and the tag mask AES(key, nonce || 1). Neither is part of the
keystream, so they cannot decrypt the content.
"""

import base64
import hmac

_NONCE_BYTES, _BLOCK_BYTES = 12, 16
_GCM_POLYNOMIAL = 0xE1 << 120


def get_nonce(ciphertext: str) -> str:
    """Return the nonce of `ciphertext`, in base64. It is not secret."""
    return ciphertext[: _NONCE_BYTES * 4 // 3]


def compute_key_proof(key: str, nonce: str) -> str:
    """Return the proof for a `key` and `nonce` in base64, or "" if either is malformed. decryption.js does the same."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    try:
        key_bytes, nonce_bytes = (base64.urlsafe_b64decode(text + "==") for text in (key, nonce))
        encryptor = Cipher(algorithms.AES(key_bytes), modes.ECB()).encryptor()
    except ValueError:
        return ""
    return encryptor.update(bytes(_BLOCK_BYTES) + nonce_bytes + (1).to_bytes(_BLOCK_BYTES - _NONCE_BYTES)).hex()


def verify_key_proof(ciphertext: str, proof: str) -> bool:
    """Return whether `proof`, the hash subkey and tag mask in hexadecimal, comes from the key of `ciphertext`."""
    try:
        data, proof_bytes = base64.urlsafe_b64decode(ciphertext + "=="), bytes.fromhex(proof)
    except ValueError:
        return False
    if len(proof_bytes) != 2 * _BLOCK_BYTES or len(data) < _NONCE_BYTES + _BLOCK_BYTES:
        return False
    subkey, tag_mask = int.from_bytes(proof_bytes[:_BLOCK_BYTES]), int.from_bytes(proof_bytes[_BLOCK_BYTES:])
    expected_tag = _compute_ghash(subkey, data[_NONCE_BYTES:-_BLOCK_BYTES]) ^ tag_mask
    return hmac.compare_digest(expected_tag.to_bytes(_BLOCK_BYTES), data[-_BLOCK_BYTES:])


def _compute_ghash(subkey: int, body: bytes) -> int:
    """Return GHASH of `body` without associated data. The cryptography package does not expose this function."""
    multiples = [subkey]  # The subkey times each power of x in GF(2^128).
    for _ in range(127):
        multiples.append((multiples[-1] >> 1) ^ (_GCM_POLYNOMIAL if multiples[-1] & 1 else 0))
    padded = body + bytes(-len(body) % _BLOCK_BYTES) + (8 * len(body)).to_bytes(_BLOCK_BYTES)
    digest = 0
    for offset in range(0, len(padded), _BLOCK_BYTES):
        bits = f"{digest ^ int.from_bytes(padded[offset : offset + _BLOCK_BYTES]):0128b}"
        digest = 0
        for bit, multiple in zip(bits, multiples, strict=True):
            if bit == "1":
                digest ^= multiple
    return digest
