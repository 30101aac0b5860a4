package source

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/config"

	"github.com/trueup-dev/trueup/internal/filetree"
)

const (
	deepestModule = 5
	maxSubmodules = 100
	modulePrefix  = "module-"
)

// mountSubmodules gives a snapshot the trees of its submodules, at the commits that it records.
func (g *git) mountSubmodules(snapshot Snapshot, get func(module *git, commit string) (Snapshot, error)) (Snapshot, error) {
	const largest = 1 << 20
	if entry, err := filetree.Stat(snapshot.Tree, ".gitmodules"); !g.options.Submodules || entry.Kind != filetree.File {
		return snapshot, err
	}
	text, err := snapshot.Tree.Read(".gitmodules", largest)
	if err != nil {
		return snapshot, err
	}
	modules := config.NewModules()
	if modules.Unmarshal(text) != nil || len(modules.Submodules) > maxSubmodules || g.depth == deepestModule {
		return snapshot, fmt.Errorf(".gitmodules is malformed, lists more than %d submodules or lies %d deep; correct it", maxSubmodules, deepestModule)
	}
	tree := &submoduleTree{Tree: snapshot.Tree, trees: map[string]filetree.Tree{}}
	for _, module := range modules.Submodules {
		dir := path.Clean(module.Path)
		if !fs.ValidPath(dir) {
			return snapshot, fmt.Errorf("the path %q in .gitmodules %w", dir, filetree.ErrOutside)
		}
		entry, err := filetree.Stat(snapshot.Tree, dir)
		if err == nil && entry.Kind == filetree.Submodule {
			var remote *git
			var inner Snapshot
			if remote, err = g.getSubmoduleRemote(dir, module.URL); err == nil {
				inner, err = get(remote, entry.Hash)
				tree.trees[dir], tree.caches = inner.Tree, append(tree.caches, remote.options.CacheDir)
				for innerDir, commit := range inner.Commits {
					snapshot.Commits[path.Join(dir, innerDir)] = commit
				}
			}
		}
		if err != nil {
			return snapshot, fmt.Errorf("submodule %s: %w", dir, err)
		}
	}
	snapshot.Tree = tree
	return snapshot, nil
}

// getSubmoduleRemote returns a submodule's remote. It gets the credentials only on the host that they are for.
func (g *git) getSubmoduleRemote(dir, address string) (*git, error) {
	parent, err := ParseURL(g.options.URL)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(address, "../") || strings.HasPrefix(address, "./") {
		address = resolveRelativeURL(parent, address)
	}
	own, err := ParseURL(address)
	if err != nil {
		return nil, actionableError("its URL is not one of HTTP, HTTPS or SSH; correct it in .gitmodules")
	}
	trusted := isSameHost(parent, own) && !g.login.public
	if trusted && own.User == nil && own.Scheme == parent.Scheme {
		own.User = parent.User
		address = own.String()
	}
	options := g.options
	// The parent's signature covers the commit.
	options.Verify = ""
	options.URL, options.CacheDir = address, filepath.Join(g.options.CacheDir, fmt.Sprintf("%s%.8x", modulePrefix, sha256.Sum256([]byte(dir+" "+own.Redacted()))))
	if g.modules[options.CacheDir] == nil {
		module := newGit(options)
		module.depth, module.login.public = g.depth+1, !trusted
		g.modules[options.CacheDir] = module
	}
	return g.modules[options.CacheDir], nil
}

func resolveRelativeURL(parent *url.URL, relative string) string {
	joined := *parent
	joined.Path = path.Join(parent.Path, relative)
	if !path.IsAbs(parent.Path) {
		return fmt.Sprintf("%s@%s:%s", parent.User.Username(), parent.Host, joined.Path)
	}
	return joined.String()
}

// isSameHost lets one host be reached over both SSH and HTTPS, and never drops the encryption.
func isSameHost(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443", "ssh": "22"}[u.Scheme])
	}
	if !strings.EqualFold(a.Hostname(), b.Hostname()) {
		return false
	}
	// Over SSH, password is the key's passphrase.
	return a.Scheme == b.Scheme && port(a) == port(b) || a.Scheme == "https" && b.Scheme == "ssh"
}

func (g *git) dropUnusedModules(snapshot Snapshot) {
	var used []string
	if tree, has := snapshot.Tree.(*submoduleTree); has {
		used = tree.caches
	}
	entries, _ := os.ReadDir(g.options.CacheDir)
	for _, entry := range entries {
		if dir := filepath.Join(g.options.CacheDir, entry.Name()); strings.HasPrefix(entry.Name(), modulePrefix) && !slices.Contains(used, dir) {
			if module := g.modules[dir]; module != nil {
				_ = module.Close()
			}
			delete(g.modules, dir)
			_ = os.RemoveAll(dir)
		}
	}
}

func (g *git) closeModules() {
	for _, module := range g.modules {
		_ = module.Close()
	}
	clear(g.modules)
}

// submoduleTree is a tree in which submodules are directories.
type submoduleTree struct {
	filetree.Tree
	trees  map[string]filetree.Tree
	caches []string
}

func (m *submoduleTree) locate(name string) (filetree.Tree, string) {
	for dir := name; dir != "."; dir = path.Dir(dir) {
		if tree := m.trees[dir]; tree != nil {
			return tree, path.Join(".", name[len(dir):])
		}
	}
	return m.Tree, name
}

func (m *submoduleTree) List(dir string) ([]filetree.Entry, error) {
	tree, within := m.locate(dir)
	entries, err := tree.List(within)
	for i, entry := range entries {
		if entry.Kind == filetree.Submodule && m.trees[path.Join(dir, entry.Name)] != nil {
			entries = slices.Clone(entries)
			entries[i].Kind = filetree.Dir
		}
	}
	return entries, err
}

func (m *submoduleTree) Read(file string, limit int64) ([]byte, error) {
	tree, within := m.locate(file)
	return tree.Read(within, limit)
}
