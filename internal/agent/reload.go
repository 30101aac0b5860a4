package agent

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
)

const (
	// A file must stay the same for this long. Half of one may be valid, and lack a rule that preserves.
	configQuiet = 300 * time.Millisecond
	// configRecheck covers what gives no event, such as NFS or a directory that was replaced.
	configRecheck = 10 * time.Second
)

// watchConfig reloads the file whenever its content changes.
func (d *daemon) watchConfig(ctx context.Context, file string) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		d.Log.Warn("cannot watch the configuration, so a change takes longer to be noticed", "error", err)
	}
	d.helpers.Go(func() {
		if watcher != nil {
			defer watcher.Close()
		}
		// The first look catches a change since the start.
		var taken []byte
		for first := true; ctx.Err() == nil; first = false {
			if content := steadyContent(ctx, file, watcher); ctx.Err() == nil && (first || !bytes.Equal(content, taken)) {
				taken = content
				d.reload(first)
			}
			awaitChange(ctx, watcher)
		}
	})
}

// steadyContent returns a file's content once that has stopped changing, or nil if it cannot be read.
func steadyContent(ctx context.Context, file string, watcher *fsnotify.Watcher) []byte {
	// Editors replace the file, and a mounted ConfigMap swaps its ..data link,
	// so only the directories tell. The recheck makes up for any error.
	if target, err := filepath.EvalSymlinks(file); err == nil && watcher != nil {
		_, _ = watcher.Add(filepath.Dir(file)), watcher.Add(filepath.Dir(target))
	}
	content, _ := os.ReadFile(file) //nolint:gosec // The user names the file.
	for {
		select {
		case <-time.After(configQuiet):
		case <-ctx.Done():
			return nil
		}
		before := content
		if content, _ = os.ReadFile(file); bytes.Equal(content, before) { //nolint:gosec // The user names the file.
			return content
		}
	}
}

func awaitChange(ctx context.Context, watcher *fsnotify.Watcher) {
	if watcher == nil {
		watcher = &fsnotify.Watcher{}
	}
	select {
	case <-watcher.Events:
	case <-watcher.Errors: //nolint:errcheck // An error means that events were lost, so the file is read again.
	case <-time.After(configRecheck):
	case <-ctx.Done():
	}
}

// reload takes the file's configuration if it is valid. first is whether it has most likely not changed.
func (d *daemon) reload(first bool) {
	old := d.config.Load()
	config, err := d.Reload()
	if err == nil {
		err = needsRestart(*old, config)
	}
	if first && err == nil && sameButRules(*old, config) && reflect.DeepEqual(old.Rules, config.Rules) && old.Level == config.Level {
		return
	}
	if err == nil {
		d.Level.Set(config.Level)
		d.config.Store(&config)
		ring(d.reloaded)
	}
	report.New(d.Log, d.events, d.metrics).ReportReload(d.outside.GetControlReference(), err)
}

func needsRestart(old, config settings.Config) error {
	for _, setting := range []struct {
		key     string
		changed bool
	}{
		{"name", old.Name != config.Name},
		{"namespace", old.Namespace != config.Namespace},
		{"listen", old.Listen != config.Listen},
		{"logFormat", old.LogFormat != config.LogFormat},
		{"leaderElection", old.LeaderElection != config.LeaderElection},
		{"webhook", old.Webhook != config.Webhook},
	} {
		if setting.changed {
			return fmt.Errorf("%s: %s has changed, which takes a restart; restart the agent, or put it back", config.File, setting.key)
		}
	}
	return nil
}

func sameButRules(a, b settings.Config) bool {
	b.Rules, b.Policy, b.LogLevel, b.Level = a.Rules, a.Policy, a.LogLevel, a.Level
	return reflect.DeepEqual(a, b)
}

// takeRules puts a configuration in force, and reports whether this term can go
// on with it. Any change but to the rules takes a new term, which renders afresh.
func (a *agent) takeRules(config settings.Config) bool {
	if !sameButRules(a.Config, config) {
		return false
	}
	if config.Policy != a.policy {
		a.policy, a.toPublish = config.Policy, config.EncodePublished()
		for _, s := range a.syncs {
			s.next.newRules = true
			a.wake(s)
		}
	}
	return true
}
