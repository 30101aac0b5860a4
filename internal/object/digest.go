package object

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
)

// Digest stands for a value without revealing it.
type Digest string

// Absent is the digest of a field that is not there.
const Absent Digest = "-"

// Key makes digests. They are all keyed, because any field may hold a
// password, and inventories are readable by more people than Secrets are.
type Key []byte

// Sum digests a whole object, given in parts.
func (k Key) Sum(parts ...[]byte) Digest {
	return k.sum(12, parts...)
}

// DigestValue gives the short digest of one field of an unstructured object.
func (k Key) DigestValue(value any, present bool) Digest {
	if !present {
		return Absent
	}
	return k.sum(6, Encode(value))
}

// ID tells keys apart, so that digests made with a lost key are not trusted.
func (k Key) ID() Digest {
	return k.sum(6)
}

func (k Key) sum(size int, parts ...[]byte) Digest {
	mac := hmac.New(sha256.New, k)
	for _, part := range parts {
		mac.Write(binary.AppendUvarint(nil, uint64(len(part))))
		mac.Write(part)
	}
	return Digest(base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:size]))
}

// Encode returns the canonical JSON of a value that was decoded from JSON.
func Encode(value any) []byte {
	data, _ := json.Marshal(value) //nolint:errchkjson // What came from JSON always goes back.
	return data
}
