terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

provider "kubernetes" {
  config_path = "kubeconfig"
}

variable "namespace" {}
variable "edition" {}

resource "kubernetes_namespace_v1" "shop" {
  metadata {
    name = var.namespace
  }
}

locals {
  namespace = kubernetes_namespace_v1.shop.metadata[0].name
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name        = "settings"
    namespace   = local.namespace
    labels      = { edition = var.edition }
    annotations = { "example.com/edition" = var.edition }
  }
  data = { edition = var.edition }
}

resource "kubernetes_secret_v1" "password" {
  metadata {
    name      = "password"
    namespace = local.namespace
  }
  data = { password = "edition-${var.edition}" }
}

resource "kubernetes_deployment_v1" "web" {
  metadata {
    name      = "web"
    namespace = local.namespace
  }
  spec {
    replicas = 1
    selector {
      match_labels = { app = "web" }
    }
    template {
      metadata {
        labels = { app = "web" }
      }
      spec {
        # 1.17 has no such field.
        security_context {
          seccomp_profile {
            type = "RuntimeDefault"
          }
        }
        container {
          name  = "app"
          image = "shop:${var.edition}"
        }
      }
    }
  }
}

resource "kubernetes_service_v1" "web" {
  metadata {
    name      = "web"
    namespace = local.namespace
  }
  spec {
    type     = "NodePort"
    selector = { app = "web" }
    port {
      port        = 80
      target_port = 8080 + var.edition
    }
  }
}

# 1.17 serves none of the next three in these versions.
resource "kubernetes_ingress_v1" "web" {
  metadata {
    name      = "web"
    namespace = local.namespace
  }
  spec {
    ingress_class_name = "internal"
    rule {
      host = "v${var.edition}.example.com"
      http {
        path {
          path      = "/"
          path_type = "Prefix"
          backend {
            service {
              name = "web"
              port {
                number = 80
              }
            }
          }
        }
      }
    }
  }
}

resource "kubernetes_horizontal_pod_autoscaler_v2" "web" {
  metadata {
    name      = "web"
    namespace = local.namespace
  }
  spec {
    max_replicas = 2 + var.edition
    scale_target_ref {
      api_version = "apps/v1"
      kind        = "Deployment"
      name        = "web"
    }
    metric {
      type = "Resource"
      resource {
        name = "cpu"
        target {
          type                = "Utilization"
          average_utilization = 70
        }
      }
    }
  }
}

resource "kubernetes_cron_job_v1" "report" {
  metadata {
    name      = "report"
    namespace = local.namespace
  }
  spec {
    schedule = "0 ${var.edition} * * *"
    job_template {
      metadata {}
      spec {
        template {
          metadata {}
          spec {
            container {
              name  = "report"
              image = "shop:${var.edition}"
            }
          }
        }
      }
    }
  }
}

# This resource reads the OpenAPI document, and applies server-side.
resource "kubernetes_manifest" "budget" {
  manifest = {
    apiVersion = "policy/v1"
    kind       = "PodDisruptionBudget"
    metadata   = { name = "web", namespace = local.namespace }
    spec = {
      maxUnavailable = "${var.edition}0%"
      selector       = { matchLabels = { app = "web" } }
    }
  }
}
