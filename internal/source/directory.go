package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// directory is a source for development: files on disk, as `git add --all` would take them.
type directory struct {
	root    string
	options Options
	last    Snapshot

	watcher *fsnotify.Watcher
	running sync.WaitGroup
}

// Poll returns the files once they have stopped changing, or else after a second.
func (d *directory) Poll(ctx context.Context) (Snapshot, error) {
	const pause, maxDelays = 100 * time.Millisecond, 10
	d.watch()
	before := d.last.Revision
	for pauses := 0; ; pauses++ {
		snapshot, err := d.scan()
		switch {
		case err != nil:
			return Snapshot{}, fmt.Errorf("read the directory %s: %w; check the source's url", d.root, err)
		case snapshot.Revision == d.last.Revision:
			return d.last, nil
		case snapshot.Revision == before || pauses == maxDelays:
			d.last = snapshot
			return snapshot, nil
		}
		before = snapshot.Revision
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return Snapshot{}, ctx.Err()
		}
	}
}

// watch does without events if it can get none. The interval then has to do.
func (d *directory) watch() {
	if d.watcher != nil || d.options.OnChange == nil {
		return
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	d.watcher = watcher
	d.running.Go(func() {
		for open := true; open; d.options.OnChange() {
			select {
			case _, open = <-watcher.Events:
			case _, open = <-watcher.Errors:
			}
		}
	})
}

// scan lists the whole tree. The revision stands for every file's name, size and time.
func (d *directory) scan() (Snapshot, error) {
	tree, sum, unsteady := newWorkTree(d.root, d.options.Submodules), sha256.New(), Debounce{Period: d.options.DebouncePeriod}
	if tree.exists("HEAD") && tree.exists("objects") && tree.exists("refs") {
		return Snapshot{}, errors.New("it is a bare repository, which has no files to read and must be served over HTTP or SSH")
	}
	tree.visit = func(dir string) {
		if d.watcher != nil {
			_ = d.watcher.Add(dir)
		}
	}
	for dirs := []string{"."}; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := tree.List(dirs[0])
		if err != nil && (dirs[0] == "." || !os.IsNotExist(err)) {
			return Snapshot{}, err
		}
		for _, entry := range entries {
			name := path.Join(dirs[0], entry.Name)
			if entry.Kind == filetree.Dir {
				dirs = append(dirs, name)
				continue
			}
			fmt.Fprintln(sum, name, entry.Kind, entry.Hash)
			if strings.HasPrefix(entry.Hash, "0-") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))) {
				unsteady.EmptyFile = name
			}
		}
	}
	return Snapshot{Revision: fmt.Sprintf("%.20x", sum.Sum(nil)), Subject: "the files in " + d.root, Tree: tree, Debounce: unsteady}, nil
}

func (d *directory) FetchRevision(_ context.Context, revision string) (Snapshot, error) {
	return d.GetCached(revision)
}

func (d *directory) GetCached(revision string) (Snapshot, error) {
	return fixed{d.last}.GetCached(revision)
}

func (d *directory) Discard() error {
	d.last = Snapshot{}
	return nil
}

func (d *directory) Close() error {
	if d.watcher == nil {
		return nil
	}
	defer d.running.Wait()
	return d.watcher.Close()
}
