package source

import (
	"errors"
	"io/fs"
	"maps"

	"github.com/go-git/go-git/v5/plumbing"
)

// cachedFetchError is a costly fetch that failed, and would again.
type cachedFetchError struct {
	commit plumbing.Hash
	// refs are those of the time, if others might give another result.
	refs map[string]plumbing.Hash
	err  error
}

// ensureCached gets a tip into the cache. mayReplace is whether no other tree of the cache is needed.
func (g *git) ensureCached(r *remote, t tip, mayReplace bool) (Snapshot, error) {
	if snapshot, err := g.cache.openSnapshot(t.commit); err == nil && g.cache.hasTip(t) {
		return snapshot, nil
	}
	if f := g.futile; f.commit == t.commit && (f.refs == nil || maps.Equal(f.refs, r.refs.References)) {
		return Snapshot{}, f.err
	}
	if g.options.OnNewCommit != nil && g.depth == 0 {
		g.options.OnNewCommit()
	}
	snapshot, err := g.download(r, t, mayReplace)
	switch {
	case errors.Is(err, errTooLarge):
		g.futile = cachedFetchError{commit: t.commit, err: err}
	case errors.Is(err, newMissingCommitError(t.commit)) && r.address.Scheme == "ssh":
		// That took the whole history to find out.
		g.futile = cachedFetchError{commit: t.commit, refs: r.refs.References, err: err}
	}
	return snapshot, err
}

func (g *git) download(r *remote, t tip, mayReplace bool) (Snapshot, error) {
	if base := g.cache.getBaseCommit(); !base.IsZero() && (!mayReplace || !g.cache.exceedsSizeLimit()) {
		err := r.fetch(t, base, g.cache, g.options.MaxBytes)
		if r.ctx.Err() != nil || errors.Is(err, errTooLarge) || errors.As(err, new(actionableError)) {
			return Snapshot{}, err
		}
		if snapshot, snapshotErr := g.cache.openSnapshot(t.commit); err == nil && snapshotErr == nil {
			return snapshot, nil
		}
	}
	// Whether the cache or the server is at fault, the whole commit is cheaper than finding out.
	var err error
	if mayReplace {
		err = g.replaceCache(r, t)
	} else {
		err = r.fetch(t, plumbing.ZeroHash, g.cache, g.options.MaxBytes)
	}
	if err != nil {
		return Snapshot{}, err
	}
	return g.cache.openSnapshot(t.commit)
}

// replaceCache keeps the old one until the new one has arrived, unless there is no room for both.
func (g *git) replaceCache(r *remote, t tip) error {
	fresh := openCache(g.cache.dir + ".new")
	defer fresh.wipe() //nolint:errcheck // The next try wipes it too.
	err := fresh.wipe()
	if err == nil {
		err = r.fetch(t, plumbing.ZeroHash, fresh, g.options.MaxBytes)
	}
	if err != nil && !errors.As(err, new(*fs.PathError)) {
		return err
	}
	g.last, g.at = Snapshot{}, tip{}
	if wipeErr := g.cache.wipe(); err != nil || wipeErr != nil {
		return errors.Join(err, wipeErr)
	}
	return g.cache.moveFilesFrom(fresh)
}
