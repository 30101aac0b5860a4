package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	// commitsFile lists the commits that were fetched to the end, oldest first.
	commitsFile = "commits"
	// maxCachedCommits bounds the cache: after so many it is fetched afresh.
	maxCachedCommits = 500
	// So it is when it has outgrown its first fetch by as much again, and by this.
	leastGrowth = 64 << 20
)

// cache is a store of Git objects on disk.
type cache struct {
	dir     string
	commits []string
	// bloated is whether it was too large when it was last measured.
	bloated bool

	// mu guards what follows, since go-git's storage is not safe for concurrent use.
	mu      sync.Mutex
	storage *filesystem.Storage
	// newest lends its parsed directories to the next tree.
	newest *tree
}

func openCache(dir string) *cache {
	c := &cache{dir: dir}
	// A cache that cannot be read is an empty one.
	listed, _ := os.ReadFile(filepath.Join(dir, commitsFile)) //nolint:gosec // The directory is the agent's own.
	c.commits = slices.DeleteFunc(strings.Fields(string(listed)), func(commit string) bool { return !plumbing.IsHash(commit) })
	c.openStorage()
	return c
}

func (c *cache) openStorage() {
	const objectCache, largeObject = 4 * gitcache.MiByte, 1 << 20
	c.newest = nil
	c.storage = filesystem.NewStorageWithOptions(osfs.New(c.dir), gitcache.NewObjectLRU(objectCache), filesystem.Options{
		MaxOpenDescriptors: 4, LargeObjectThreshold: largeObject,
	})
}

func (c *cache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.storage.Close()
}

func (c *cache) wipe() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.storage.Close() // Its files are about to go.
	c.commits, c.bloated = nil, false
	c.openStorage()
	return os.RemoveAll(c.dir)
}

// moveFilesFrom moves another cache's files into this empty one.
func (c *cache) moveFilesFrom(other *cache) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(other.close(), os.Rename(other.dir, c.dir)); err != nil {
		return err
	}
	c.commits = other.commits
	c.openStorage()
	return nil
}

// recordVerifiedTag notes which tag leads to a commit, so that its signature can be checked without the server.
func (c *cache) recordVerifiedTag(t tip) {
	if c.getVerifiedTip(t.commit) != t {
		// Without the note, the server is asked.
		_ = os.WriteFile(filepath.Join(c.dir, "tag-"+t.commit.String()), []byte(t.object.String()+" "+t.tag), 0o600)
	}
}

func (c *cache) getVerifiedTip(commit plumbing.Hash) tip {
	note, _ := os.ReadFile(filepath.Join(c.dir, "tag-"+commit.String()))
	if object, tag, found := strings.Cut(string(note), " "); found {
		return tip{object: plumbing.NewHash(object), commit: commit, tag: tag}
	}
	return commitTip(commit)
}

// getBaseCommit returns the commit that the next fetch can build on, or the zero hash.
func (c *cache) getBaseCommit() plumbing.Hash {
	if len(c.commits) == 0 {
		return plumbing.ZeroHash
	}
	return plumbing.NewHash(c.commits[len(c.commits)-1])
}

func (c *cache) exceedsSizeLimit() bool { return len(c.commits) >= maxCachedCommits || c.bloated }

// hasTip reports whether a commit was fetched to the end, and the tag that leads to it too.
func (c *cache) hasTip(t tip) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.commits, t.commit.String()) && c.storage.HasEncodedObject(t.object) == nil
}

// measureSize takes the largest file for the first fetch's pack.
func (c *cache) measureSize() {
	var total, largest int64
	_ = filepath.WalkDir(c.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total, largest = total+info.Size(), max(largest, info.Size())
			}
		}
		return nil
	})
	c.bloated = total > 2*largest+leastGrowth
}

// addPack stores a pack. A thin one refers to objects outside it, and so is unpacked.
func (c *cache) addPack(commit plumbing.Hash, pack io.Reader, thin bool) error {
	// The repository may be private, and may hold Secrets.
	err := os.MkdirAll(c.dir, 0o700)
	if err != nil {
		return err
	}
	if thin {
		// Renders go on reading the cache while the server takes its time.
		spool, err := os.OpenFile(filepath.Join(c.dir, "incoming"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		size, err := io.Copy(spool, pack)
		if err != nil {
			return err
		}
		pack = io.NewSectionReader(spool, 0, size)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if thin {
		err = unpack(pack, c.storage)
	} else {
		err = packfile.UpdateObjectStorage(c.storage, pack)
	}
	if err != nil {
		return err
	}
	if c.storage.HasEncodedObject(commit) != nil {
		return newMissingCommitError(commit)
	}
	const measureEvery = 8
	if c.commits = append(c.commits, commit.String()); len(c.commits)%measureEvery == 0 || !thin {
		c.measureSize()
	}
	return os.WriteFile(filepath.Join(c.dir, commitsFile), []byte(strings.Join(c.commits, "\n")+"\n"), 0o600)
}

var errNotCached = errors.New("the commit is not in the cache")

func (c *cache) openSnapshot(hash plumbing.Hash) (Snapshot, error) {
	if !slices.Contains(c.commits, hash.String()) {
		return Snapshot{}, errNotCached
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	commit, err := gitobject.GetCommit(c.storage, hash)
	if err != nil {
		return Snapshot{}, fmt.Errorf("read commit %s: %w", hash, err)
	}
	c.newest = newTree(c, commit.TreeHash, c.newest)
	subject, _, _ := strings.Cut(commit.Message, "\n")
	return Snapshot{Revision: hash.String(), Subject: subject, Tree: c.newest, Commits: Commits{".": newCommit(commit)}}, nil
}
