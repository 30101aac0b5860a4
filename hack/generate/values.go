package main

import (
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/settings"
)

type (
	// kubernetes is a map that the chart passes on for the API server to check.
	kubernetes     struct{}
	countOrPercent string
	name           string
	labels         map[string]string
)

// values is the shape of the chart's values.yaml, which explains each key.
type values struct {
	Sources      []settings.Source      `yaml:"sources"`
	Syncs        []settings.Sync        `yaml:"syncs"`
	Rules        []policy.Rule          `yaml:"rules"`
	Namespaces   []name                 `yaml:"namespaces"`
	MassDeletion plan.MassDeletionLimit `yaml:"massDeletion"`
	Limits       settings.Limits        `yaml:"limits"`
	LogLevel     string                 `yaml:"logLevel" enum:"debug info warn error"`
	LogFormat    string                 `yaml:"logFormat" enum:"text json"`
	Name         string                 `yaml:"name" pattern:"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"`

	Image struct {
		Repository string `yaml:"repository" pattern:"^[^@ ]+$"`
		Tag        string `yaml:"tag"`
		Digest     string `yaml:"digest" pattern:"^(sha256:[0-9a-f]{64})?$"`
		PullPolicy string `yaml:"pullPolicy" enum:"Always IfNotPresent Never"`
	} `yaml:"image"`
	ImagePullSecrets []struct {
		Name string `yaml:"name"`
	} `yaml:"imagePullSecrets"`
	Replicas  int        `yaml:"replicas"`
	Resources kubernetes `yaml:"resources"`
	Cache     struct {
		SizeLimit settings.Size `yaml:"sizeLimit"`
	} `yaml:"cache"`

	PodSecurityContext        kubernetes   `yaml:"podSecurityContext"`
	SecurityContext           kubernetes   `yaml:"securityContext"`
	PodAnnotations            labels       `yaml:"podAnnotations"`
	PodLabels                 labels       `yaml:"podLabels"`
	NodeSelector              labels       `yaml:"nodeSelector"`
	Tolerations               []kubernetes `yaml:"tolerations"`
	Affinity                  kubernetes   `yaml:"affinity"`
	TopologySpreadConstraints []kubernetes `yaml:"topologySpreadConstraints"`
	PriorityClassName         string       `yaml:"priorityClassName"`
	Env                       []kubernetes `yaml:"env"`
	Volumes                   []kubernetes `yaml:"volumes"`
	VolumeMounts              []kubernetes `yaml:"volumeMounts"`

	ServiceAccount struct {
		Create      bool   `yaml:"create"`
		Name        string `yaml:"name"`
		Annotations labels `yaml:"annotations"`
	} `yaml:"serviceAccount"`
	RBAC struct {
		Create bool         `yaml:"create"`
		Rules  []kubernetes `yaml:"rules"`
	} `yaml:"rbac"`
	Webhook struct {
		Secret  string `yaml:"secret" pattern:"^[-.a-z0-9]*$"`
		Service struct {
			Type        string `yaml:"type" enum:"ClusterIP NodePort LoadBalancer"`
			Annotations labels `yaml:"annotations"`
		} `yaml:"service"`
		Ingress struct {
			Enabled     bool   `yaml:"enabled"`
			ClassName   string `yaml:"className"`
			Host        string `yaml:"host"`
			TLSSecret   string `yaml:"tlsSecret"`
			Annotations labels `yaml:"annotations"`
		} `yaml:"ingress"`
	} `yaml:"webhook"`

	ServiceMonitor struct {
		Enabled  bool   `yaml:"enabled"`
		Labels   labels `yaml:"labels"`
		Interval string `yaml:"interval" pattern:"^([1-5]?[1-9]s|[1-6]0s|1m)$"`
	} `yaml:"serviceMonitor"`
	PrometheusRule struct {
		Enabled            bool   `yaml:"enabled"`
		Labels             labels `yaml:"labels"`
		RunbookURL         string `yaml:"runbookURL"`
		OverwrittenSeconds int    `yaml:"overwrittenSeconds" minimum:"30"`
		Alerts             map[string]struct {
			Enabled  bool   `yaml:"enabled"`
			For      string `yaml:"for" pattern:"^([0-9]+(s|m|h|d|w))+$"`
			Severity string `yaml:"severity"`
		} `yaml:"alerts"`
	} `yaml:"prometheusRule"`
	Dashboard struct {
		Enabled     bool   `yaml:"enabled"`
		Labels      labels `yaml:"labels"`
		Annotations labels `yaml:"annotations"`
	} `yaml:"dashboard"`
	NetworkPolicy struct {
		Enabled     bool         `yaml:"enabled"`
		MetricsFrom []kubernetes `yaml:"metricsFrom"`
		WebhookFrom []kubernetes `yaml:"webhookFrom"`
		Egress      []kubernetes `yaml:"egress"`
	} `yaml:"networkPolicy"`
	PodDisruptionBudget struct {
		Enabled        bool           `yaml:"enabled"`
		MaxUnavailable countOrPercent `yaml:"maxUnavailable"`
	} `yaml:"podDisruptionBudget"`

	// Helm hands these two to a chart that another one depends on.
	Global  kubernetes `yaml:"global"`
	Enabled bool       `yaml:"enabled"`
}
