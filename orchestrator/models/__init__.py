"""Model servers, each reached through the SDK of its protocol's maker."""
