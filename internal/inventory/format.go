package inventory

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/object"
)

// Format is the version of the stored form that this program writes. Format 1 has a subset of its keys, and so opens as it is.
const Format = 2

const (
	// headLimit is how much of the entries the head holds before they move to parts.
	headLimit = 128 << 10
	// partSize leaves room below the 1 MiB that a ConfigMap may hold.
	partSize = 900 << 10
	// maxBodySize bounds what parts may decompress to.
	maxBodySize = 1 << 30
)

// head is the ConfigMap that readers start from. Parts never change, and the
// head lists what has changed since they were written. So one write of the
// head is a whole update, and a small change costs one small write.
type head struct {
	Format int `json:"format"`
	Header
	// Parts are the digests of the pieces of a gzipped JSON list of entries.
	Parts   []string    `json:"parts,omitempty"`
	Dropped []object.ID `json:"dropped,omitempty"`
	Objects []*Entry    `json:"objects,omitempty"`
}

// ErrNewerFormat refuses an inventory that a later release wrote.
var ErrNewerFormat = errors.New("a newer Trueup wrote it")

// changesSince returns the head that turns base into inv, and whether it is small enough.
func (inv Inventory) changesSince(base map[object.ID]*Entry) (head, bool) {
	h, size := head{Format: Format, Header: inv.Header}, 0
	for id, entry := range inv.Entries {
		if !entry.Equal(base[id]) {
			h.Objects = append(h.Objects, entry)
			size += len(object.Encode(entry))
		}
		if size > headLimit {
			return head{}, false
		}
	}
	for id := range base {
		if inv.Entries[id] == nil {
			h.Dropped = append(h.Dropped, id)
			size += len(object.Encode(id))
		}
	}
	slices.SortFunc(h.Objects, func(a, b *Entry) int { return object.Compare(a.ID, b.ID) })
	slices.SortFunc(h.Dropped, object.Compare)
	return h, size <= headLimit
}

func encodeHead(h head) (string, error) {
	text, err := json.MarshalIndent(h, "", " ")
	return string(text) + "\n", err
}

// decodeStrict refuses unknown keys. A garbled one would read as fewer objects, and
// a later release's would be lost at the next write, so any addition takes a new format.
func decodeStrict(stored io.Reader) *json.Decoder {
	decoder := json.NewDecoder(stored)
	decoder.DisallowUnknownFields()
	return decoder
}

func decodeHead(text string) (head, error) {
	var version struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal([]byte(text), &version); err != nil {
		return head{}, fmt.Errorf("it is not JSON: %w", err)
	}
	if version.Format > Format {
		return head{}, fmt.Errorf("%w, in format %d", ErrNewerFormat, version.Format)
	}
	var h head
	if err := decodeStrict(strings.NewReader(text)).Decode(&h); err != nil {
		return head{}, err
	}
	if h.Format < 1 || h.Sync == "" {
		return head{}, errors.New("it lacks its format or its sync's name")
	}
	return h, nil
}

func encodeParts(entries []*Entry) ([][]byte, error) {
	var body bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&body, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(json.NewEncoder(zipper).Encode(entries), zipper.Close()); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(body.Bytes(), partSize)), nil
}

func partDigest(part []byte) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(part))
}

// decodeParts returns the entries in a head's parts, given the stored parts by digest.
func decodeParts(digests []string, stored map[string][]byte) (map[object.ID]*Entry, error) {
	base := map[object.ID]*Entry{}
	if len(digests) == 0 {
		return base, nil
	}
	readers := make([]io.Reader, len(digests))
	for i, digest := range digests {
		if partDigest(stored[digest]) != digest {
			return nil, fmt.Errorf("its part %q is missing or damaged", digest)
		}
		readers[i] = bytes.NewReader(stored[digest])
	}
	body, err := gzip.NewReader(io.MultiReader(readers...))
	if err != nil {
		return nil, fmt.Errorf("decompress its parts: %w", err)
	}
	var entries []*Entry
	if err := decodeStrict(io.LimitReader(body, maxBodySize)).Decode(&entries); err != nil {
		return nil, fmt.Errorf("decode its parts: %w", err)
	}
	return base, addEntries(base, entries)
}

// applyChanges lays a head's changes over the entries of its parts.
func (h head) applyChanges(base map[object.ID]*Entry) (Inventory, error) {
	inv := Inventory{Header: h.Header, Entries: base}.Clone()
	for _, id := range h.Dropped {
		delete(inv.Entries, id)
	}
	return inv, addEntries(inv.Entries, h.Objects)
}

func addEntries(all map[object.ID]*Entry, entries []*Entry) error {
	for _, entry := range entries {
		if entry == nil || entry.Kind == "" || entry.Name == "" {
			return errors.New("an entry lacks its kind or its name")
		}
		baseline, err := entry.DecodeBaseline()
		if err != nil {
			return fmt.Errorf("%s: %w", entry.ID, err)
		}
		// The head is indented, and entries are compared byte for byte.
		entry.Fields = nil
		if baseline != nil {
			entry.Fields = object.Encode(baseline)
		}
		all[entry.ID] = entry
	}
	return nil
}
