package source

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxDeltaSize bounds what a delta may start from or give, as both are held in memory.
const maxDeltaSize = 32 << 20

var errLargeDelta = errors.New("the pack has a delta of a large file")

// unpack stores each object of a thin pack. go-git's parser would hold each in memory several times over.
func unpack(pack io.Reader, storage *filesystem.Storage) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	byOffset := map[int64]plumbing.Hash{}
	for ; err == nil && count > 0; count-- {
		var header *packfile.ObjectHeader
		if header, err = scanner.NextObjectHeader(); err != nil {
			break
		}
		content := func(to io.Writer) error {
			_, _, err := scanner.NextObject(to)
			return err
		}
		if header.Type.IsDelta() {
			byOffset[header.Offset], err = storeDelta(storage, cmp.Or(header.Reference, byOffset[header.OffsetReference]), header.Length, content)
		} else {
			byOffset[header.Offset], err = store(storage, header.Type, header.Length, content)
		}
	}
	if err == nil {
		_, err = scanner.Checksum()
	}
	return err
}

func store(storage *filesystem.Storage, sort plumbing.ObjectType, size int64, content func(io.Writer) error) (plumbing.Hash, error) {
	file, begin, err := storage.LazyWriter()
	if err != nil {
		return plumbing.ZeroHash, err
	}
	hasher := plumbing.NewHasher(sort, size)
	if err = begin(sort, size); err == nil {
		err = content(io.MultiWriter(file, hasher))
	}
	err = cmp.Or(err, file.Close())
	return hasher.Sum(), err
}

func storeDelta(storage *filesystem.Storage, baseHash plumbing.Hash, size int64, content func(io.Writer) error) (plumbing.Hash, error) {
	base, err := storage.EncodedObject(plumbing.AnyObject, baseHash)
	if err != nil || max(size, base.Size()) > maxDeltaSize {
		return plumbing.ZeroHash, cmp.Or(err, errLargeDelta)
	}
	var delta bytes.Buffer
	if err := content(&delta); err != nil {
		return plumbing.ZeroHash, err
	}
	// It begins with the sizes of both.
	sizes := bytes.NewReader(delta.Bytes())
	_, _ = binary.ReadUvarint(sizes)
	if resultSize, _ := binary.ReadUvarint(sizes); resultSize > maxDeltaSize {
		return plumbing.ZeroHash, errLargeDelta
	}
	result := new(plumbing.MemoryObject)
	result.SetType(base.Type())
	if err := packfile.ApplyDelta(result, base, delta.Bytes()); err != nil {
		return plumbing.ZeroHash, err
	}
	return storage.SetEncodedObject(result)
}
