package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// tree reads one commit from the cache, a directory at a time.
type tree struct {
	cache *cache
	root  plumbing.Hash
	// byHash holds the directories that were read; inherited, those of the commit before.
	byHash, inherited map[string][]filetree.Entry
	byPath            map[string][]filetree.Entry
}

func newTree(c *cache, root plumbing.Hash, previous *tree) *tree {
	t := &tree{cache: c, root: root, byHash: map[string][]filetree.Entry{}, byPath: map[string][]filetree.Entry{}}
	if previous != nil {
		t.inherited = previous.byHash
	}
	return t
}

func (t *tree) List(dir string) ([]filetree.Entry, error) {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	return t.list(dir)
}

func (t *tree) list(dir string) ([]filetree.Entry, error) {
	if entries, found := t.byPath[dir]; found {
		return entries, nil
	}
	entry := filetree.Entry{Kind: filetree.Dir, Hash: t.root.String()}
	if dir != "." {
		var err error
		if entry, err = t.stat(dir); err != nil {
			return nil, err
		}
	}
	if entry.Kind != filetree.Dir {
		return nil, fs.ErrNotExist
	}
	entries, found := t.byHash[entry.Hash]
	if !found {
		entries, found = t.inherited[entry.Hash]
	}
	if !found {
		var err error
		if entries, err = t.readDir(plumbing.NewHash(entry.Hash)); err != nil {
			return nil, newCorruptCacheError(dir, err)
		}
	}
	t.byHash[entry.Hash], t.byPath[dir] = entries, entries
	return entries, nil
}

func (t *tree) stat(name string) (filetree.Entry, error) {
	siblings, err := t.list(path.Dir(name))
	return filetree.Find(siblings, path.Base(name)), err
}

func (t *tree) readDir(hash plumbing.Hash) ([]filetree.Entry, error) {
	stored, err := gitobject.GetTree(t.cache.storage, hash)
	if err != nil {
		return nil, err
	}
	kinds := map[filemode.FileMode]filetree.Kind{filemode.Dir: filetree.Dir, filemode.Symlink: filetree.Link, filemode.Submodule: filetree.Submodule}
	entries := make([]filetree.Entry, 0, len(stored.Entries))
	for _, e := range stored.Entries {
		entry := filetree.Entry{Name: e.Name, Kind: filetree.File, Hash: e.Hash.String()}
		if kind, special := kinds[e.Mode]; special {
			entry.Kind = kind
		}
		// Git itself never makes such names.
		if e.Name != "" && e.Name != "." && e.Name != ".." && !strings.Contains(e.Name, "/") {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b filetree.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

func (t *tree) Read(file string, limit int64) ([]byte, error) {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	entry, err := t.stat(file)
	if err != nil {
		return nil, err
	}
	if entry.Kind != filetree.File && entry.Kind != filetree.Link {
		return nil, fs.ErrNotExist
	}
	hash := plumbing.NewHash(entry.Hash)
	blob, err := t.cache.storage.EncodedObject(plumbing.BlobObject, hash)
	if err != nil {
		return nil, newCorruptCacheError(file, err)
	}
	if blob.Size() > limit {
		return nil, &filetree.TooLargeError{Size: blob.Size()}
	}
	reader, err := blob.Reader()
	if err != nil {
		return nil, newCorruptCacheError(file, err)
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	// A file that was cut short could render fewer objects, and prune the rest.
	if err == nil && plumbing.ComputeHash(plumbing.BlobObject, content) != hash {
		err = errors.New("its content does not match its hash")
	}
	if err != nil {
		return nil, newCorruptCacheError(file, err)
	}
	return content, nil
}

// The cause is not wrapped, lest a missing cache file read as a file missing from Git.
func newCorruptCacheError(name string, cause error) error {
	return fmt.Errorf("%w: %s: %s", filetree.ErrCorrupt, name, cause.Error())
}
