// Package filetree is the read-only view of one revision that a source gives
// and a render reads. Paths are relative to the repository's root, ".".
package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Kind is what a path holds.
type Kind uint8

// The kinds of entry.
const (
	Missing Kind = iota
	File
	Dir
	Link
	Submodule
)

// Entry is one name in a directory.
type Entry struct {
	Name string
	Kind Kind
	// Hash changes whenever the content does.
	Hash string
}

// Tree is safe for concurrent use, and follows no links.
type Tree interface {
	// List returns a directory's entries, sorted by name. Callers must not change them.
	List(dir string) ([]Entry, error)
	// Read returns a file's content or a link's target, or a *TooLargeError.
	Read(file string, limit int64) ([]byte, error)
}

// TooLargeError refuses a file that is over the limit.
type TooLargeError struct {
	Size int64
}

func (e *TooLargeError) Error() string { return fmt.Sprintf("the file has %d bytes", e.Size) }

// ErrOutside refuses a path or a link that leaves the repository.
var ErrOutside = errors.New("leads outside the repository; keep everything that a sync reads inside it")

// ErrCorrupt is a fault of the store behind a tree. It says nothing about the revision.
var ErrCorrupt = errors.New("the cache is damaged")

// Stat returns the entry at a path, of kind Missing if there is none.
func Stat(tree Tree, name string) (Entry, error) {
	if name == "." {
		return Entry{Name: ".", Kind: Dir}, nil
	}
	entries, err := tree.List(path.Dir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Entry{}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	return Find(entries, path.Base(name)), nil
}

// Find returns the named entry of a listing, of kind Missing if there is none.
func Find(entries []Entry, name string) Entry {
	i, found := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return Entry{}
	}
	return entries[i]
}

// Resolve follows the links in a path, and returns where it ends and what is
// there. It tells seen of each entry that the answer depends on.
func Resolve(tree Tree, name string, seen func(string, Entry)) (string, Entry, error) {
	const maxLinks, maxTargetLength = 40, 4096
	at, entry, links := ".", Entry{Kind: Dir}, 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		at, rest = path.Join(at, rest[0]), rest[1:]
		if !fs.ValidPath(strings.ToValidUTF8(at, "_")) {
			return "", Entry{}, fmt.Errorf("%s %w", name, ErrOutside)
		}
		var err error
		if entry, err = Stat(tree, at); err != nil {
			return "", Entry{}, err
		}
		if entry.Kind == Dir && len(rest) > 0 {
			continue
		}
		seen(at, entry)
		switch {
		case entry.Kind == Submodule:
			return "", Entry{}, fmt.Errorf("%s is a Git submodule, which was not fetched; set the source's submodules to true, or exclude it", at)
		case entry.Kind == Link:
			links++
			if links > maxLinks {
				return "", Entry{}, fmt.Errorf("%s is a loop of symbolic links; remove one of them", name)
			}
			target, err := tree.Read(at, maxTargetLength)
			if err != nil {
				return "", Entry{}, fmt.Errorf("read link %s: %w", at, err)
			}
			if path.IsAbs(string(target)) {
				return "", Entry{}, fmt.Errorf("%s %w", at, ErrOutside)
			}
			at, rest = path.Dir(at), append(strings.Split(string(target), "/"), rest...)
		case len(rest) > 0:
			return path.Join(at, path.Join(rest...)), Entry{}, nil
		}
	}
	return at, entry, nil
}

// IsUnreadable reports whether name leads through a submodule that is not fetched, or a link that cannot be followed.
func IsUnreadable(tree Tree, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		isLink := false
		_, entry, err := Resolve(tree, name, func(at string, e Entry) {
			isLink = isLink || e.Kind == Link && path.Base(at) == path.Base(name)
		})
		if err != nil || entry.Kind != Missing || isLink {
			return err != nil || entry.Kind == Missing
		}
	}
	return false
}
