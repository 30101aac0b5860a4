package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/types"
)

// scalars maps the flags that stand for a top-level key to that key's variable and field.
var scalars = []struct {
	flag, variable, usage string
	field                 func(*Config) *string
}{
	{"agent-name", "NAME", "tells agents in one cluster apart (default trueup)", func(c *Config) *string { return &c.Name }},
	{"agent-namespace", "NAMESPACE", "where inventories live (default: the pod's, or trueup-system)", func(c *Config) *string { return &c.Namespace }},
	{"listen", "LISTEN", "address of /metrics, /healthz and /readyz (default port 8080)", func(c *Config) *string { return &c.Listen }},
	{"webhook-listen", "WEBHOOK_LISTEN", "address of /webhook, if it has a secretFile (default port 9292)", func(c *Config) *string { return &c.Webhook.Listen }},
	{"cache-dir", "CACHE_DIR", "where fetched commits are kept", func(c *Config) *string { return &c.CacheDir }},
	{"log-level", "LOG_LEVEL", "debug, info, warn or error (default info)", func(c *Config) *string { return &c.LogLevel }},
	{"log-format", "LOG_FORMAT", "text or json (default text)", func(c *Config) *string { return &c.LogFormat }},
}

// AddAgentFlags adds the flags that say which agent a command is about.
func AddAgentFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "configuration file, in YAML or JSON")
	for _, s := range scalars[:2] {
		flags.String(s.flag, "", s.usage)
	}
}

// AddRunFlags adds the flags that only the daemon takes.
func AddRunFlags(flags *pflag.FlagSet) {
	flags.String("repo", "", "URL of the Git repository, or a directory such as .")
	flags.String("branch", "", "branch to follow (default: the remote's HEAD)")
	flags.StringArray("path", nil, "directory or glob to sync; may be repeated")
	flags.String("interval", "", "time between polls (default 15s)")
	for _, s := range scalars[2:] {
		flags.String(s.flag, "", s.usage)
	}
}

// Load returns the whole configuration. Flags beat TRUEUP_* variables, which beat the file.
func Load(flags *pflag.FlagSet) (Config, error) {
	l, err := read(flags)
	if err != nil {
		return Config{}, err
	}
	if err := l.overrideSource(); err != nil {
		return Config{}, err
	}
	l.applyDefaults()
	err = l.validate()
	return l.config, err
}

// IsSpecified reports whether a flag or a variable names a file or a repository.
func IsSpecified(flags *pflag.FlagSet) bool {
	file, _ := flags.GetString("config")
	return file+os.Getenv("TRUEUP_CONFIG")+os.Getenv("TRUEUP_REPO") != ""
}

// NewForDirectory returns the configuration in which one directory of a work tree is the only sync.
func NewForDirectory(flags *pflag.FlagSet, dir string) (Config, error) {
	l, err := read(flags)
	if err != nil {
		return Config{}, err
	}
	l.config.Sources, l.config.Syncs = []Source{{}}, []Sync{{Path: dir}}
	l.applyDefaults()
	err = cmp.Or(l.validateAgent(), l.compileRules())
	return l.config, err
}

// LoadAgent returns the agent's name and namespace as far as they are given, and as they are by default.
func LoadAgent(flags *pflag.FlagSet) (given, usual types.NamespacedName, err error) {
	l, err := read(flags)
	if err != nil {
		return given, usual, err
	}
	usual = types.NamespacedName{Name: l.config.Name, Namespace: l.config.Namespace}
	if l.places.at["name"] != "" {
		given.Name = usual.Name
	}
	if l.places.at["namespace"] != "" {
		given.Namespace = usual.Namespace
	}
	return given, usual, l.validateAgent()
}

type loader struct {
	config Config
	// given has flags and variables. The file stays out of viper, which would
	// lower-case map keys and split them at dots.
	given *viper.Viper
	// places says where each setting came from, for errors.
	places keyPositions
}

func read(flags *pflag.FlagSet) (*loader, error) {
	l := &loader{config: newDefaultConfig(), given: viper.New(), places: keyPositions{at: map[string]string{}, merging: map[*yaml.Node]bool{}}}
	l.given.SetEnvPrefix("TRUEUP")
	l.given.AutomaticEnv()
	if err := l.given.BindPFlags(flags); err != nil {
		return nil, err
	}

	if file := l.given.GetString("config"); file != "" {
		content, err := os.ReadFile(file) //nolint:gosec // The user names the file.
		if failure, is := errors.AsType[*fs.PathError](err); is {
			return nil, fmt.Errorf("read the configuration %s: %w; give --config the path of a YAML or JSON file", file, failure.Err)
		}
		l.places.file, l.config.File, l.config.SecretsDir = file, file, "."
		if err := l.places.decode(content, &l.config); err != nil {
			return nil, err
		}
		for _, path := range []*string{&l.config.SecretsDir, &l.config.Webhook.SecretFile} {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(filepath.Dir(file), *path)
			}
		}
	}
	for _, s := range scalars {
		if err := l.given.BindEnv(s.flag, "TRUEUP_"+s.variable); err != nil {
			return nil, err
		}
		if value := l.given.GetString(s.flag); value != "" {
			*s.field(&l.config) = value
			l.places.at[strings.ToLower(strings.NewReplacer("WEBHOOK_", "webhook.", "_", "").Replace(s.variable))] = fmt.Sprintf("--%s or TRUEUP_%s", s.flag, s.variable)
		}
	}
	return l, nil
}

// overrideSource applies the flags that stand for one source and its syncs.
func (l *loader) overrideSource() error {
	if l.given.GetString("repo") != "" && len(l.config.Sources) == 0 {
		l.config.Sources = []Source{{}}
	}
	for _, override := range []struct{ flag, key string }{{"repo", "url"}, {"branch", "branch"}, {"interval", "interval"}} {
		value := l.given.GetString(override.flag)
		if value == "" || len(l.config.Sources) == 0 {
			continue
		}
		if len(l.config.Sources) > 1 {
			return fmt.Errorf("--%s cannot tell which of the sources it is for; set %s in %s", override.flag, override.key, l.places.file)
		}
		l.places.at["sources[0]."+override.key] = "--" + override.flag
		switch source := &l.config.Sources[0]; override.flag {
		case "repo":
			source.URL = value
		case "branch":
			source.FollowBranch(value)
		default:
			interval, err := time.ParseDuration(value)
			if err != nil {
				return fmt.Errorf("--interval: %q is not a duration; write it like 30s or 5m", value)
			}
			source.Interval = &interval
		}
	}
	paths := l.given.GetStringSlice("path")
	if variable, isOne := l.given.Get("path").(string); isOne {
		// viper would split it at spaces.
		paths = []string{variable}
	}
	if len(paths) > 0 {
		l.config.Syncs = make([]Sync, len(paths))
		for i, path := range paths {
			l.config.Syncs[i].Path, l.places.at[fmt.Sprintf("syncs[%d].path", i)] = path, "--path"
		}
	}
	return nil
}
