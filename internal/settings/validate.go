package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/source"
	"github.com/trueup-dev/trueup/internal/sync"
)

// applyDefaults gives the entries of lists their defaults.
func (l *loader) applyDefaults() {
	c := &l.config
	for i := range c.Sources {
		s := &c.Sources[i]
		if len(c.Sources) == 1 {
			s.Name = cmp.Or(s.Name, "main")
		}
		s.URL = strings.TrimRight(strings.TrimSpace(s.URL), "/")
		if dir, local := source.ParseLocalDir(s.URL); local && !filepath.IsAbs(dir) {
			if l.places.at["sources[0].url"] != "--repo" {
				dir = filepath.Join(filepath.Dir(c.File), dir)
			}
			// It fails only without a working directory, and reading the source says so.
			s.URL, _ = filepath.Abs(dir)
		}
		s.Interval, s.Timeout = cmp.Or(s.Interval, new(15*time.Second)), cmp.Or(s.Timeout, new(time.Minute))
		if s.Verify != nil {
			s.Verify.Mode = cmp.Or(s.Verify.Mode, source.VerifyCommit)
		}
	}
	for i := range c.Syncs {
		s := &c.Syncs[i]
		if len(c.Sources) == 1 {
			s.Source = cmp.Or(s.Source, c.Sources[0].Name)
		}
		if s.Path != "" {
			s.Path = path.Clean(strings.TrimLeft(s.Path, "/"))
		}
		s.Namespace, s.Prune, s.Validation = cmp.Or(s.Namespace, "default"), cmp.Or(s.Prune, new(true)), cmp.Or(s.Validation, sync.Strict)
		s.Mode, s.Timeout = cmp.Or(s.Mode, sync.Apply), cmp.Or(s.Timeout, new(10*time.Minute))
	}
}

func (l *loader) validate() error {
	if len(l.config.Sources) == 0 {
		return l.places.newKeyError("", "there is no repository to follow; pass --repo and --path, or --config with sources and syncs")
	}
	if len(l.config.Syncs) == 0 {
		return l.places.newKeyError("", "there is nothing to sync; pass --path (. for the whole repository), or list syncs in the configuration")
	}
	return cmp.Or(l.validateAgent(), l.validateDaemon(), l.validateSources(), l.validateSyncs(), l.resolveDependencies(), l.validateLimits(), l.compileRules())
}

func (l *loader) validateName(key, value string) error {
	if len(validation.IsDNS1123Label(value)) > 0 {
		return l.places.newKeyError(key, "%q is not a valid name; use up to 63 lower-case letters, digits and inner dashes", value)
	}
	return nil
}

func (l *loader) validateSecretName(key, value string) error {
	if value != "" && len(validation.IsDNS1123Subdomain(value)) > 0 {
		// What stands here by mistake may be the credential itself.
		return l.places.newKeyError(key, "expected the name of a Secret, which is a directory in secretsDir, such as git-auth")
	}
	return nil
}

func (l *loader) validatePositive(key string, value int64) error {
	if value <= 0 {
		return l.places.newKeyError(key, "it must be more than zero")
	}
	return nil
}

func (l *loader) validateAgent() error {
	if policy.ClassifyManager(l.config.Name) == policy.Hand || l.config.Name == "helm" {
		return l.places.newKeyError("name", "%q is also the field manager, and would pass for another tool; choose another", l.config.Name)
	}
	return cmp.Or(l.validateName("name", l.config.Name), l.validateName("namespace", l.config.Namespace))
}

func (l *loader) validateDaemon() error {
	c := &l.config
	for key, address := range map[string]string{"listen": c.Listen, "webhook.listen": c.Webhook.Listen} {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return l.places.newKeyError(key, "%q is not an address; write it like :8080 or 127.0.0.1:8080", address)
		}
	}
	for i, namespace := range c.Namespaces {
		if err := l.validateName(fmt.Sprintf("namespaces[%d]", i), namespace); err != nil {
			return err
		}
	}
	switch {
	case l.places.at["webhook"] != "" && l.places.at["webhook.listen"] != "" && c.Webhook.SecretFile == "":
		return l.places.newKeyError("webhook", "it has no secretFile; name a file that holds the secret which the Git host is given")
	case c.CacheDir == "":
		return l.places.newKeyError("cacheDir", "there is no home directory to keep the cache in; set cacheDir or --cache-dir")
	case c.Level.UnmarshalText([]byte(c.LogLevel)) != nil:
		return l.places.newKeyError("logLevel", "%q is not a level; use debug, info, warn or error", c.LogLevel)
	case c.LogFormat != "text" && c.LogFormat != "json":
		return l.places.newKeyError("logFormat", "%q is not a format; use text or json", c.LogFormat)
	}
	return nil
}

func (l *loader) validateSources() error {
	for i, s := range l.config.Sources {
		key := fmt.Sprintf("sources[%d]", i)
		if slices.ContainsFunc(l.config.Sources[:i], func(other Source) bool { return other.Name == s.Name }) {
			return l.places.newKeyError(key+".name", "another source is named %q; give each its own name", s.Name)
		}
		err := cmp.Or(l.validateRemote(key, s), l.validateName(key+".name", s.Name), l.validateSecretName(key+".secret", s.Secret),
			l.validatePositive(key+".interval", int64(*s.Interval)), l.validatePositive(key+".timeout", int64(*s.Timeout)))
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) validateRemote(key string, s Source) error {
	if _, local := source.ParseLocalDir(s.URL); local {
		if s.ref() != (source.Ref{}) || s.Verify != nil {
			return l.places.newKeyError(key, "a directory is read as it is, and has no branch, tag, commit or signature; remove those, or serve it with Git")
		}
		return nil
	}
	if _, err := source.ParseURL(s.URL); err != nil {
		return l.places.newKeyError(key+".url", "%v", err)
	}
	if err := s.ref().Validate(); err != nil {
		return l.places.newKeyError(key, "%v", err)
	}
	switch v := s.Verify; {
	case v == nil && l.places.at[key+".verify"] == "":
		return nil
	case v == nil || v.Secret == "":
		return l.places.newKeyError(key+".verify", "it has no secret; name the one that holds the signers' public keys")
	case v.Mode != source.VerifyCommit && v.Mode != source.VerifyTag && v.Mode != source.VerifyBoth:
		return l.places.newKeyError(key+".verify.mode", "%q is not a mode; use commit, tag or both", v.Mode)
	case v.Mode != source.VerifyCommit && s.Tag+s.Semver == "":
		return l.places.newKeyError(key+".verify.mode", "the source follows no tag; set its tag or semver, or verify the commit")
	}
	return l.validateSecretName(key+".verify.secret", s.Verify.Secret)
}

func (l *loader) validateSyncs() error {
	var sources []string
	for _, s := range l.config.Sources {
		sources = append(sources, s.Name)
	}
	taken := map[string]bool{}
	for i, s := range l.config.Syncs {
		key := fmt.Sprintf("syncs[%d].", i)
		switch {
		case !slices.Contains(sources, s.Source):
			return l.places.newKeyError(key+"source", "there is no source %q; use one of: %s", s.Source, strings.Join(sources, ", "))
		case taken[s.Source+"/"+s.Path]:
			return l.places.newKeyError(key+"path", "another sync has the path %q; keep one of them", s.Path)
		case taken[s.Name]:
			return l.places.newKeyError(key+"name", "another sync is named %q; give each its own name", s.Name)
		}
		if err := l.validateSync(key, s); err != nil {
			return err
		}
		taken[s.Source+"/"+s.Path], taken[s.Name] = true, s.Name != ""
	}
	return nil
}

func (l *loader) validateSync(key string, s Sync) error {
	switch {
	case s.Path == "":
		return l.places.newKeyError(key+"path", "it is missing; name a directory, or . for the whole repository")
	case s.Path == ".." || strings.HasPrefix(s.Path, "../"):
		return l.places.newKeyError(key+"path", "%q leaves the repository; write it from the repository's root", s.Path)
	case strings.Contains(s.Path, `\`):
		return l.places.newKeyError(key+"path", "%q has a backslash; part directories with /", s.Path)
	case !doublestar.ValidatePattern(s.Path):
		return l.places.newKeyError(key+"path", "%q is not a valid glob; close each [ and {", s.Path)
	case s.Name != "" && filetree.IsGlob(s.Path):
		return l.places.newKeyError(key+"name", "a glob gives many syncs, each named after its directory; remove the name")
	case s.Mode != sync.Apply && s.Mode != sync.Observe:
		return l.places.newKeyError(key+"mode", "%q is not a mode; use apply or observe", s.Mode)
	case s.Validation != sync.Strict && s.Validation != sync.Warn && s.Validation != sync.Ignore:
		return l.places.newKeyError(key+"validation", "%q is not a level; use strict, warn or ignore", s.Validation)
	}
	if account := s.GetServiceAccount(); s.ServiceAccount != "" && len(validation.IsDNS1123Subdomain(account.Name))+len(validation.IsDNS1123Label(account.Namespace)) > 0 {
		return l.places.newKeyError(key+"serviceAccount", "%q is not a ServiceAccount; write NAME for one in the sync's namespace, or NAMESPACE/NAME", s.ServiceAccount)
	}
	for _, glob := range s.Exclude {
		if !doublestar.ValidatePattern(glob) {
			return l.places.newKeyError(key+"exclude", "%q is not a valid glob; close each [ and {", glob)
		}
	}
	for i, d := range s.MetadataDefaults {
		if err := l.validateDefaults(fmt.Sprintf("%smetadataDefaults[%d].", key, i), d); err != nil {
			return err
		}
	}
	return cmp.Or(l.validateName(key+"name", cmp.Or(s.Name, "unnamed")), l.validateName(key+"namespace", s.Namespace), l.validatePositive(key+"timeout", int64(*s.Timeout)), l.validateExternalInputs(key, s))
}

func (l *loader) validateExternalInputs(key string, s Sync) error {
	if s.SOPS != nil && (s.SOPS.Secret == "" || l.validateSecretName(key, s.SOPS.Secret) != nil) {
		return l.places.newKeyError(key+"sops", "expected the name of a secret that holds age keys, as in {secret: sops-age}")
	}
	for i, from := range cmp.Or(s.Substitute, &Substitute{}).From {
		id := from.ID(s.Namespace)
		if from.ConfigMap != "" && from.Secret != "" || len(validation.IsDNS1123Subdomain(id.Name))+len(validation.IsDNS1123Label(id.Namespace)) > 0 {
			return l.places.newKeyError(fmt.Sprintf("%ssubstitute.from[%d]", key, i), "expected either configMap or secret, as NAME or NAMESPACE/NAME")
		}
	}
	return nil
}

func (l *loader) validateDefaults(key string, d render.MetadataDefaults) error {
	if err := d.Kinds.Validate(); err != nil {
		return l.places.newKeyError(key+"kinds", "%v", err)
	}
	if err := policy.ValidateAnnotations(d.Annotations); err != nil {
		return l.places.newKeyError(key+"annotations", "%v", err)
	}
	for section, values := range map[string]map[string]string{"labels": d.Labels, "annotations": d.Annotations} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if len(content.IsLabelKey(name)) > 0 {
				return l.places.newKeyError(key+section+"."+name, "this is not a valid key; write it like example.com/name")
			}
			if section == "labels" && len(content.IsLabelValue(values[name])) > 0 {
				return l.places.newKeyError(key+section+"."+name, "this is not a valid label value; use up to 63 letters, digits, -, _ and .")
			}
		}
	}
	return nil
}

func (l *loader) validateLimits() error {
	limits, mass := l.config.Limits, l.config.MassDeletion
	switch {
	case mass.Objects < 0:
		return l.places.newKeyError("massDeletion.objects", "it must be zero or more")
	case mass.Percent < 0 || mass.Percent > 100:
		return l.places.newKeyError("massDeletion.percent", "it must be from 0 to 100")
	}
	return cmp.Or(
		l.validatePositive("limits.repositorySize", int64(limits.RepositorySize)),
		l.validatePositive("limits.fileSize", int64(limits.FileSize)),
		l.validatePositive("limits.objects", int64(limits.Objects)),
		l.validatePositive("limits.renderTime", int64(limits.RenderTime)),
		l.validatePositive("limits.renderMemory", int64(limits.RenderMemory)),
	)
}

func (l *loader) compileRules() (err error) {
	l.config.Policy, err = policy.New(l.config.Rules)
	if bad, is := errors.AsType[*policy.RuleError](err); is {
		// Events count rules from 1, so this error does too.
		rule := fmt.Sprintf("rules[%d]", bad.Index)
		return fmt.Errorf("%s: %w", cmp.Or(l.places.at[rule+"."+strings.ToLower(bad.Key)], l.places.at[rule], l.places.file), bad)
	}
	return err
}
