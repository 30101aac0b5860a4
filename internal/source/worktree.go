package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// WorkTree is the revision of files that have not been committed.
const WorkTree = "the work tree"

// OpenWorkTree returns the files that `git add --all` would commit in the
// repository that holds a directory, and the directory's path in it. Outside a
// repository, the root is the working directory if that holds it, or else the directory itself.
func OpenWorkTree(dir string, submodules bool) (snapshot Snapshot, within string, err error) {
	actual, err := resolve(dir)
	if info, statErr := os.Stat(actual); err != nil || statErr != nil || !info.IsDir() {
		return Snapshot{}, "", fmt.Errorf("%s is not a directory; name one of the repository", dir)
	}
	root := actual
	if working, err := resolve("."); err == nil && filepath.Dir(working) != working && strings.HasPrefix(actual, working+string(filepath.Separator)) {
		root = working
	}
	for at := actual; filepath.Dir(at) != at; at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, gogit.GitDirName)); err == nil {
			root = at
			break
		}
	}
	within, err = filepath.Rel(root, actual)
	return Snapshot{Revision: WorkTree, Tree: newWorkTree(root, submodules)}, filepath.ToSlash(within), err
}

func resolve(dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

type workTree struct {
	root string
	// submodules is whether those that are checked out count as directories.
	submodules bool
	// tracked are the files in Git's index, and their directories. No .gitignore hides them.
	tracked map[string]bool
	// visit is told of each directory on disk before it is looked into.
	visit func(dir string)

	mu     sync.Mutex
	listed map[string]listing
}

type listing struct {
	entries []filetree.Entry
	// ignore are the patterns in force in the directory.
	ignore []gitignore.Pattern
}

func newWorkTree(root string, submodules bool) *workTree {
	t := &workTree{root: root, submodules: submodules, listed: map[string]listing{}, tracked: map[string]bool{}, visit: func(string) {}}
	t.readIndex()
	return t
}

// readIndex does without an index that go-git cannot read: it matters only to files that were added by force.
func (t *workTree) readIndex() {
	repository, err := gogit.PlainOpenWithOptions(t.root, &gogit.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return
	}
	index, err := repository.Storer.Index()
	if err != nil {
		return
	}
	for _, entry := range index.Entries {
		for name := entry.Name; name != "." && !t.tracked[name]; name = path.Dir(name) {
			t.tracked[name] = true
		}
	}
}

func (t *workTree) getDiskPath(name string) string {
	return filepath.Join(t.root, filepath.FromSlash(name))
}

func (t *workTree) List(dir string) ([]filetree.Entry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := t.list(dir)
	return l.entries, err
}

func (t *workTree) list(dir string) (l listing, err error) {
	if known, found := t.listed[dir]; found {
		return known, nil
	}
	var place []string
	if dir != "." {
		parent, err := t.list(path.Dir(dir))
		if err != nil {
			return l, err
		}
		if filetree.Find(parent.entries, path.Base(dir)).Kind != filetree.Dir {
			return l, fs.ErrNotExist
		}
		place, l.ignore = strings.Split(dir, "/"), slices.Clip(parent.ignore)
	}
	patterns, _ := os.ReadFile(t.getDiskPath(path.Join(dir, ".gitignore")))
	for line := range strings.Lines(string(patterns)) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			l.ignore = append(l.ignore, gitignore.ParsePattern(line, place))
		}
	}
	t.visit(t.getDiskPath(dir))
	children, err := os.ReadDir(t.getDiskPath(dir))
	if err != nil {
		return l, err
	}
	for _, child := range children {
		name := path.Join(dir, child.Name())
		if child.Name() == gogit.GitDirName || !t.tracked[name] && gitignore.NewMatcher(l.ignore).Match(strings.Split(name, "/"), child.IsDir()) {
			continue
		}
		if entry := t.describe(name, child); entry.Kind != filetree.Missing {
			l.entries = append(l.entries, entry)
		}
	}
	t.listed[dir] = l
	return l, nil
}

func (t *workTree) describe(name string, child fs.DirEntry) filetree.Entry {
	info, err := child.Info()
	if err != nil {
		return filetree.Entry{}
	}
	entry := filetree.Entry{Name: child.Name(), Hash: formatFileVersion(info)}
	switch {
	case info.Mode().IsRegular():
		entry.Kind = filetree.File
	case info.Mode().Type() == fs.ModeSymlink:
		entry.Kind = filetree.Link
	case !info.IsDir():
	case !t.submodules && t.exists(path.Join(name, gogit.GitDirName)):
		entry.Kind = filetree.Submodule
	case t.containsFile(name):
		// Git has no empty directories.
		entry.Kind = filetree.Dir
	}
	return entry
}

func formatFileVersion(info fs.FileInfo) string {
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

func (t *workTree) exists(name string) bool {
	_, err := os.Lstat(t.getDiskPath(name))
	return err == nil
}

func (t *workTree) containsFile(dir string) bool {
	found := errors.New("found")
	return filepath.WalkDir(t.getDiskPath(dir), func(inside string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return found
		}
		t.visit(inside)
		return nil
	}) != nil
}

func (t *workTree) Read(file string, limit int64) ([]byte, error) {
	entry, err := filetree.Stat(t, file)
	switch {
	case err != nil:
		return nil, err
	case entry.Kind == filetree.Link:
		target, err := os.Readlink(t.getDiskPath(file))
		return []byte(filepath.ToSlash(target)), err
	case entry.Kind != filetree.File:
		return nil, fs.ErrNotExist
	}
	if info, err := os.Stat(t.getDiskPath(file)); err == nil && info.Size() > limit {
		return nil, &filetree.TooLargeError{Size: info.Size()}
	}
	content, err := os.ReadFile(t.getDiskPath(file))
	if info, statErr := os.Stat(t.getDiskPath(file)); statErr != nil || formatFileVersion(info) != entry.Hash {
		return nil, fmt.Errorf("%s changed while it was being read; try again", file)
	}
	return content, err
}
