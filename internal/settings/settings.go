// Package settings loads and checks the configuration.
package settings

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/source"
	"github.com/trueup-dev/trueup/internal/sync"
)

// Config is the whole configuration. docs/configuration.md explains each key.
type Config struct {
	Name      string `yaml:"name" json:"Name"`
	Namespace string `yaml:"namespace" json:"Namespace"`
	Listen    string `yaml:"listen" json:"Listen"`
	CacheDir  string `yaml:"cacheDir" json:"CacheDir"`
	LogLevel  string `yaml:"logLevel" json:"LogLevel"`
	LogFormat string `yaml:"logFormat" json:"LogFormat"`
	// SecretsDir has one directory for each secret that the configuration names.
	SecretsDir     string   `yaml:"secretsDir" json:"SecretsDir"`
	LeaderElection bool     `yaml:"leaderElection" json:"LeaderElection"`
	Namespaces     []string `yaml:"namespaces" json:"Namespaces"`
	Webhook        Webhook  `yaml:"webhook" json:"Webhook"`

	Sources []Source      `yaml:"sources" json:"Sources"`
	Syncs   []Sync        `yaml:"syncs" json:"Syncs"`
	Rules   []policy.Rule `yaml:"rules" json:"Rules"`

	MassDeletion plan.MassDeletionLimit `yaml:"massDeletion" json:"MassDeletion"`
	Limits       Limits                 `yaml:"limits" json:"Limits"`

	// Policy is Rules, compiled, and Level is LogLevel, parsed.
	Policy *policy.Policy `yaml:"-" json:"-"`
	Level  slog.Level     `yaml:"-" json:"-"`
	// File is where the configuration was read from, if anywhere.
	File string `yaml:"-" json:"-"`
}

// Webhook is the endpoint that Git hosts call after a push. It is off without a SecretFile.
type Webhook struct {
	Listen     string `yaml:"listen" json:"Listen"`
	SecretFile string `yaml:"secretFile" json:"SecretFile"`
}

// GetSecret returns the named directory of SecretsDir.
func (c Config) GetSecret(name string) source.Secret {
	return source.NewDirectorySecret(filepath.Join(c.SecretsDir, name))
}

// ListReferencedObjects returns the objects that the agent needs in order to run with this configuration.
// The chart mounts each secret from the Secret of that name in the agent's namespace.
func (c Config) ListReferencedObjects() map[object.ID]bool {
	referenced := map[object.ID]bool{}
	addSecret := func(name string) {
		referenced[object.ID{Kind: object.Secret.Kind, Namespace: c.Namespace, Name: name}] = true
	}
	if c.Webhook.SecretFile != "" {
		addSecret(filepath.Base(filepath.Dir(c.Webhook.SecretFile)))
	}
	for _, src := range c.Sources {
		if addSecret(src.Secret); src.Verify != nil {
			addSecret(src.Verify.Secret)
		}
	}
	for _, entry := range c.Syncs {
		account := entry.GetServiceAccount()
		referenced[object.ID{Kind: object.ServiceAccount.Kind, Namespace: account.Namespace, Name: account.Name}] = true
		if entry.SOPS != nil {
			addSecret(entry.SOPS.Secret)
		}
		if entry.Substitute != nil {
			for _, from := range entry.Substitute.From {
				referenced[from.ID(entry.Namespace)] = true
			}
		}
	}
	maps.DeleteFunc(referenced, func(id object.ID, _ bool) bool { return id.Name == "" })
	return referenced
}

// BuildSourceOptions returns how to reach a source, given where secrets are. The cache is the caller's to choose.
func (c Config) BuildSourceOptions(s Source, secret func(name string) source.Secret) source.Options {
	options := source.Options{
		URL: s.URL, Ref: s.ref(), Submodules: s.Submodules, Timeout: *s.Timeout, DebouncePeriod: *s.Interval, MaxBytes: int64(c.Limits.RepositorySize),
	}
	if s.Secret != "" {
		options.Secret = secret(s.Secret)
	}
	if s.Verify != nil {
		options.Verify, options.Keys = s.Verify.Mode, secret(s.Verify.Secret)
	}
	return options
}

// Verify is whose signature a revision needs, and on what.
type Verify struct {
	Secret string        `yaml:"secret" json:"Secret"`
	Mode   source.Verify `yaml:"mode" json:"Mode"`
}

// FollowBranch makes the source follow a branch, whatever it followed before.
func (s *Source) FollowBranch(branch string) {
	s.Branch, s.Tag, s.Semver, s.Commit = branch, "", "", ""
}

func (s Source) ref() source.Ref {
	return source.Ref{Branch: s.Branch, Tag: s.Tag, Semver: s.Semver, Commit: s.Commit}
}

// GetPublicURL returns the URL with no credentials.
func (s Source) GetPublicURL() string {
	if parsed, err := source.ParseURL(s.URL); err == nil && parsed.Scheme != "ssh" {
		parsed.User = nil
		return parsed.String()
	}
	return s.URL
}

// Source is a Git remote, or a local directory.
type Source struct {
	Name         string         `yaml:"name" json:"Name"`
	URL          string         `yaml:"url" json:"URL"`
	Branch       string         `yaml:"branch" json:"Branch"`
	Tag          string         `yaml:"tag" json:"Tag"`
	Semver       string         `yaml:"semver" json:"Semver"`
	Commit       string         `yaml:"commit" json:"Commit"`
	AllowedHosts []string       `yaml:"allowedHosts" json:"AllowedHosts"`
	Submodules   bool           `yaml:"submodules" json:"Submodules"`
	Verify       *Verify        `yaml:"verify" json:"Verify"`
	Secret       string         `yaml:"secret" json:"Secret"`
	Interval     *time.Duration `yaml:"interval" json:"Interval"`
	Timeout      *time.Duration `yaml:"timeout" json:"Timeout"`
}

// Sync is a directory of a source, or a glob of them.
type Sync struct {
	Name           string         `yaml:"name" json:"Name"`
	Path           string         `yaml:"path" json:"Path"`
	Source         string         `yaml:"source" json:"Source"`
	Namespace      string         `yaml:"namespace" json:"Namespace"`
	ServiceAccount string         `yaml:"serviceAccount" json:"ServiceAccount"`
	Exclude        []string       `yaml:"exclude" json:"Exclude"`
	Mode           sync.Mode      `yaml:"mode" json:"Mode"`
	DependsOn      []string       `yaml:"dependsOn" json:"DependsOn"`
	Timeout        *time.Duration `yaml:"timeout" json:"Timeout"`
	SOPS           *SOPS          `yaml:"sops" json:"SOPS"`
	Substitute     *Substitute    `yaml:"substitute" json:"Substitute"`
	// DependencyIndexes are the positions in Syncs of what DependsOn names.
	DependencyIndexes []int                     `yaml:"-" json:"Needs"`
	Prune             *bool                     `yaml:"prune" json:"Prune"`
	Validation        sync.Validation           `yaml:"validation" json:"Validation"`
	MetadataDefaults  []render.MetadataDefaults `yaml:"metadataDefaults" json:"MetadataDefaults"`
}

// SOPS names the secret that holds a sync's age keys.
type SOPS struct {
	Secret string `yaml:"secret" json:"Secret"`
}

// Substitute is where a sync's variables come from.
type Substitute struct {
	Values map[string]string `yaml:"values" json:"Values"`
	From   []ValuesFrom      `yaml:"from" json:"From"`
}

// ValuesFrom is a ConfigMap or a Secret, as NAME or NAMESPACE/NAME.
type ValuesFrom struct {
	ConfigMap string `yaml:"configMap" json:"ConfigMap"`
	Secret    string `yaml:"secret" json:"Secret"`
	Optional  bool   `yaml:"optional" json:"Optional"`
}

// ID returns the object, given the sync's namespace.
func (v ValuesFrom) ID(namespace string) object.ID {
	id := object.ID{Kind: object.ConfigMap.Kind, Namespace: namespace, Name: v.ConfigMap + v.Secret}
	if v.Secret != "" {
		id.Kind = object.Secret.Kind
	}
	if own, name, qualified := strings.Cut(id.Name, "/"); qualified {
		id.Namespace, id.Name = own, name
	}
	return id
}

// GetServiceAccount returns the ServiceAccount that the sync acts as. Its name is empty if there is none.
func (s Sync) GetServiceAccount() types.NamespacedName {
	if namespace, name, qualified := strings.Cut(s.ServiceAccount, "/"); qualified {
		return types.NamespacedName{Namespace: namespace, Name: name}
	}
	return types.NamespacedName{Namespace: s.Namespace, Name: s.ServiceAccount}
}

// Limits are set well above real use. They keep one bad input from taking the agent down.
type Limits struct {
	RepositorySize Size          `yaml:"repositorySize" json:"RepositorySize"`
	FileSize       Size          `yaml:"fileSize" json:"FileSize"`
	Objects        int           `yaml:"objects" json:"Objects"`
	RenderTime     time.Duration `yaml:"renderTime" json:"RenderTime"`
	RenderMemory   Size          `yaml:"renderMemory" json:"RenderMemory"`
}

// GetRenderLimits returns the limits that bear on one render.
func (l Limits) GetRenderLimits() render.Limits {
	return render.Limits{FileSize: int64(l.FileSize), Objects: l.Objects, Time: l.RenderTime, Memory: int64(l.RenderMemory)}
}

// Size is a number of bytes, written as in Kubernetes.
type Size int64

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	quantity, err := resource.ParseQuantity(node.Value)
	if err != nil {
		return fmt.Errorf("parse size: %w", err)
	}
	*s = Size(quantity.Value())
	return nil
}

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

func newDefaultConfig() Config {
	config := Config{
		Name: "trueup", Namespace: "trueup-system", Listen: "127.0.0.1:8080", LogLevel: "info", LogFormat: "text",
		Webhook:      Webhook{Listen: "127.0.0.1:9292"},
		MassDeletion: plan.MassDeletionLimit{Objects: 10, Percent: 50},
		Limits: Limits{
			RepositorySize: 2 << 30, FileSize: 64 << 20, Objects: 100_000, RenderTime: 5 * time.Minute, RenderMemory: 2 << 30,
		},
	}
	if userCache, err := os.UserCacheDir(); err == nil {
		config.CacheDir = filepath.Join(userCache, "trueup")
	}
	if namespace, err := os.ReadFile(podNamespaceFile); err == nil {
		return config.withPodDefaults(string(namespace))
	}
	return config
}

func (c Config) withPodDefaults(namespace string) Config {
	c.Namespace, c.CacheDir, c.LeaderElection = strings.TrimSpace(namespace), "/var/cache/trueup", true
	c.Listen, c.Webhook.Listen = ":8080", ":9292"
	return c
}
