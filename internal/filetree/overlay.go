package filetree

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// NewOverlay returns a tree in which some files are replaced, or added to directories that it has.
func NewOverlay(tree Tree, files map[string][]byte) Tree { return overlay{tree, files} }

type overlay struct {
	Tree
	files map[string][]byte
}

func (o overlay) List(dir string) ([]Entry, error) {
	entries, err := o.Tree.List(dir)
	for file, content := range o.files {
		if path.Dir(file) == dir {
			entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Name == path.Base(file) })
			entries = append(entries, Entry{Name: path.Base(file), Kind: File, Hash: fmt.Sprintf("%x", sha256.Sum256(content))})
			slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
		}
	}
	return entries, err
}

func (o overlay) Read(file string, limit int64) ([]byte, error) {
	if content, replaced := o.files[file]; replaced {
		return content, nil
	}
	return o.Tree.Read(file, limit)
}

// Empty is a tree with no file.
type Empty struct{}

// List implements Tree.
func (Empty) List(string) ([]Entry, error) { return nil, nil }

// Read implements Tree.
func (Empty) Read(string, int64) ([]byte, error) { return nil, fs.ErrNotExist }
