package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	gosync "sync"
	"time"

	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// getCacheDir returns this agent's part of the cache. Agents of several clusters may share a machine.
func (d *daemon) getCacheDir(config settings.Config) string {
	return filepath.Join(config.CacheDir, fmt.Sprintf("%s-%.6x", config.Name, sha256.Sum256([]byte(d.client.Host))))
}

func (d *daemon) getInstanceFile(config settings.Config) string {
	return d.getCacheDir(config) + ".lock"
}

func (d *daemon) sourceOptions(config settings.Config, src settings.Source) source.Options {
	options := config.BuildSourceOptions(src, config.GetSecret)
	options.CacheDir = filepath.Join(d.getCacheDir(config), fmt.Sprintf("%s-%.6x", src.Name, sha256.Sum256([]byte(src.GetPublicURL()))))
	return options
}

// dropUnusedCaches removes those of sources that are gone, or have another URL by now.
func (d *daemon) dropUnusedCaches(config settings.Config) {
	var used []string
	for _, src := range config.Sources {
		used = append(used, d.sourceOptions(config, src).CacheDir)
	}
	entries, _ := os.ReadDir(filepath.Dir(used[0]))
	for _, entry := range entries {
		if dir := filepath.Join(filepath.Dir(used[0]), entry.Name()); !slices.Contains(used, dir) && !d.Once {
			_ = os.RemoveAll(dir)
		}
	}
}

// prefetch keeps a standby's cache current until stop is called, so that it
// can repair drift even if it takes over while Git is down.
func (d *daemon) prefetch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running gosync.WaitGroup
	running.Go(func() {
		// A process that wins at once has no need of it.
		for pause := time.Second; ; {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
			config := *d.config.Load()
			pause = *config.Sources[0].Interval
			for _, src := range config.Sources {
				pause = min(pause, *src.Interval)
				git := source.Open(d.sourceOptions(config, src))
				// The leader reports what is wrong with a source.
				if snapshot, err := git.Poll(ctx); err == nil {
					d.Log.Debug("fetched on standby", "source", src.Name, "revision", snapshot.Revision)
				}
				_ = git.Close()
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
